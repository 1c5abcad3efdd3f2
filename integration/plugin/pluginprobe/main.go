// Pluginprobe plays every process of the plugin probes:
//
//	pluginprobe DIR ROLE [ARG...]
//
// DIR is an observer's directory, where each process leaves its news as files, so
// that none can block on an observer that is not reading. Every process exits by
// itself within two minutes.
package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-plugin"

	"github.com/contain/contain/integration/plugin/probe"
)

const lifetime = 110 * time.Second

var dir string

func main() {
	time.AfterFunc(lifetime, func() { os.Exit(99) })
	dir = os.Args[1]
	switch role, args := os.Args[2], os.Args[3:]; role {
	case "host": // RUNNER ROLE [ARG...]
		host(args[0], args[1:])
	case "plugin": // PROTOCOL
		probe.Serve(plugin.Protocol(args[0]), handle)
	case "mute": // a plugin whose handshake never comes
		startFamily()
		fmt.Fprintln(os.Stderr, "still loading the model")
		announce("plugin")
		time.Sleep(lifetime)
	case "verbose": // one that prints a line of a megabyte instead
		fmt.Println(strings.Repeat("x", 1<<20))
	case "obedient":
		obedientChild()
	case "stubborn":
		stubbornChild()
	case "parent":
		uncooperative("child", detached(self("grandchild")))
	case "grandchild":
		uncooperative("grandchild", nil)
	default:
		check(fmt.Errorf("unknown role %q", role))
	}
}

// self returns the command for this program in another role.
func self(args ...string) *exec.Cmd {
	return exec.Command(os.Args[0], append([]string{dir}, args...)...)
}

// announce acknowledges readiness. From then on the process gives its name to
// anyone who connects to NAME.addr, whatever its plugin or host is doing.
func announce(name string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		for {
			conn := must(listener.Accept())
			_, _ = io.WriteString(conn, name) // the observer notices
			conn.Close()
		}
	}()
	publish(name+".addr", listener.Addr().String())
	publish(name+".pid", strconv.Itoa(os.Getpid()))
}

func publish(name, content string) {
	path := filepath.Join(dir, name)
	check(os.WriteFile(path+".new", []byte(content), 0o644))
	check(os.Rename(path+".new", path))
}

func await(name string) {
	for {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "pluginprobe:", err)
		os.Exit(98)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
