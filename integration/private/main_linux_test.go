package private

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/test/testbed"
)

// worldVariable is set in the namespaces, to the file that stands for resolv.conf.
const worldVariable = "CONTAIN_TEST_RESOLVER"

// The addresses of the outside, from the ranges for documentation.
const far4, far6, resolver = "192.0.2.1", "2001:db8::1", "127.0.0.53"

var noWorld error // why the tests are not in their namespaces

func TestMain(m *testing.M) {
	if file := os.Getenv(worldVariable); file == "" {
		noWorld = runInNamespaces()
	} else if err := furnishWorld(file); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	testbed.Main(m)
}

// runInNamespaces runs the tests again and exits, unless it cannot.
func runInNamespaces() error {
	if os.Getenv("CONTAIN_TEST_BIN") == "" { // fetch the modules that the programs need, while that is possible
		_ = exec.Command("go", "list", "-deps", "../../cmd/contain").Run()
	}
	file, err := os.CreateTemp("", "resolver")
	if err != nil {
		return err
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), worldVariable+"="+file.Name()), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWIPC, Pdeathsig: unix.SIGKILL}
	runtime.LockOSThread()
	err = cmd.Run()
	os.Remove(file.Name())
	if cmd.ProcessState != nil {
		syscall.Exit(cmd.ProcessState.ExitCode())
	}
	return err
}

func furnishWorld(file string) error {
	setup := exec.Command("ip", "-batch", "-")
	setup.Stdin = strings.NewReader("link set lo up\naddress add " + far4 + "/32 dev lo\naddress add " + far6 + "/128 dev lo nodad\n")
	if output, err := setup.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, output)
	}
	if err := errors.Join(os.WriteFile(file, []byte("nameserver "+resolver+"\n"), 0), os.Chmod(file, 0o644)); err != nil {
		return err
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, file, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return unix.MoveMount(tree, "", unix.AT_FDCWD, "/etc/resolv.conf", unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func needWorld(t testing.TB) {
	t.Helper()
	if noWorld != nil {
		testbed.Skip(t, "needs root, for a network namespace: "+noWorld.Error())
	}
}

// A user runs shell scripts in a directory of its own, with contain and peer on its PATH.
type user struct {
	t    testing.TB
	dir  string
	env  []string
	root bool
}

func newUser(t testing.TB, root bool) *user {
	t.Helper()
	needWorld(t)
	dir, bin := testbed.Dir(t), strings.TrimSuffix(testbed.Contain(t), "/contain")
	testbed.Binary(t, "integration/private/peer")
	return &user{t, dir, []string{"PATH=" + bin + ":/usr/sbin:/usr/bin:/sbin:/bin", "CONTAIN_STATE_DIR=" + testbed.Dir(t) + "/state"}, root}
}

// bothUsers runs a test as root, and as an ordinary user.
func bothUsers(t *testing.T, test func(*testing.T, *user)) {
	t.Parallel()
	for name, root := range map[string]bool{"root": true, "ordinary": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newUser(t, root))
		})
	}
}

func (u *user) command(script string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-ec", script)
	if cmd.Dir, cmd.Env = u.dir, slices.Clone(u.env); !u.root {
		testbed.Unprivileged(cmd)
	}
	return cmd
}

// run returns all that a script printed.
func (u *user) run(script string) (output string, status int) {
	u.t.Helper()
	var printed bytes.Buffer
	cmd := u.command(script)
	cmd.Stdout, cmd.Stderr = &printed, &printed
	testbed.Start(u.t, cmd)
	_ = testbed.Within(u.t, script, cmd.Wait)
	return strings.TrimSpace(printed.String()), testbed.Status(cmd.ProcessState)
}

func (u *user) expect(script, want string) {
	u.t.Helper()
	if got, status := u.run(script); got != want || status != 0 {
		u.t.Errorf("%s: status %d with %q, want %q", script, status, got, want)
	}
}

func (u *user) fail(script string, status int, text string) {
	u.t.Helper()
	if got, ended := u.run(script); ended != status || !strings.Contains(got, text) {
		u.t.Errorf("%s: status %d with %q, want %d with %q", script, ended, got, status, text)
	}
}

// start starts a private workload, until the test ends.
func (u *user) start(name, rest string) {
	u.t.Helper()
	u.t.Cleanup(func() { _ = u.command("contain stop --kill " + name).Run() })
	u.expect("contain start --private --timeout 2m --name "+name+" "+rest, "")
}

// serve has handle take each connection to a new port of host, and returns that address.
func serve(t testing.TB, host string, handle func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	testbed.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func echo(conn net.Conn) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 512))
}

// serveUDP answers each datagram for address, and returns that with its port.
func serveUDP(t testing.TB, address string, answer func([]byte) []byte) string {
	t.Helper()
	conn, err := net.ListenPacket("udp", address)
	testbed.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	go func() {
		buffer := make([]byte, 1<<16)
		for n, from, err := conn.ReadFrom(buffer); err == nil; n, from, err = conn.ReadFrom(buffer) {
			_, _ = conn.WriteTo(answer(buffer[:n]), from)
		}
	}()
	return conn.LocalAddr().String()
}
