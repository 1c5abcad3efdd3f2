//go:build unix

package plugin_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/hashicorp/go-plugin"

	"github.com/contain/contain/internal/test/testbed"
)

// oddValue is as far from plain text as a variable gets on this system.
const oddValue = "two\nlines=\xff\xfe"

func socketDir(t *testing.T, r *rig) (string, os.FileInfo) {
	t.Helper()
	address, err := r.client.Start()
	testbed.Check(t, err)
	dir := filepath.Dir(address.String())
	info, err := os.Lstat(dir)
	testbed.Check(t, err)
	return dir, info
}

func TestSocketsShareOnePrivateDirectory(t *testing.T) {
	r := newRig(t, plugin.ProtocolGRPC)
	assertCallsBack(t, r.start())
	dir, info := socketDir(t, r)
	if info.Mode() != os.ModeDir|0o700 {
		t.Errorf("%s has the mode %v", dir, info.Mode())
	}
	if sockets := entries(t, dir); len(sockets) != 2 {
		t.Errorf("want the plugin's socket and the host's, got %q", sockets)
	}
}

func TestSocketPathIsShort(t *testing.T) {
	r := newRig(t, plugin.ProtocolGRPC)
	long := filepath.Join(r.temp, strings.Repeat("long", 30))
	testbed.Check(t, os.Mkdir(long, 0o700))
	setTempRoot(t, long)
	do(t, r.start(), "echo")
	dir, _ := socketDir(t, r)
	r.kill()
	if _, err := os.Lstat(dir); err == nil {
		t.Errorf("%s is still there", dir)
	}
	assertEmpty(t, long)
}

func TestPluginOfAnotherUser(t *testing.T) {
	testbed.NeedRoot(t)
	const group = 4242
	r := newRig(t, plugin.ProtocolGRPC)
	r.cmd.Dir = "/"
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: testbed.Nobody, Gid: testbed.Nobody, Groups: []uint32{group}}}
	r.config.UnixSocketConfig = &plugin.UnixSocketConfig{Group: fmt.Sprint(group)}
	assertCallsBack(t, r.start())
	_, info := socketDir(t, r)
	if stat, _ := info.Sys().(*syscall.Stat_t); info.Mode().Perm() != 0o770 || stat.Gid != group {
		t.Errorf("the socket directory has the mode %v and the group %d", info.Mode(), stat.Gid)
	}
	r.kill()
	assertEmpty(t, r.temp)
}

// With a terminal, a workload would by default share the host's group.
func TestPluginLeadsAProcessGroup(t *testing.T) {
	master, terminal, err := pty.Open()
	testbed.Check(t, err)
	t.Cleanup(func() { master.Close() })
	defer terminal.Close()
	h := newHost(t, self, "plugin", "grpc")
	h.cmd.ExtraFiles = []*os.File{terminal}
	h.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 3}
	h.start()
	pid := h.connect().PID
	if group, err := syscall.Getpgid(pid); group != pid {
		t.Errorf("process %d is in group %d, %v", pid, group, err)
	}
	h.order("kill")
}

func TestPluginGetsNoTerminalAsStdin(t *testing.T) {
	master, terminal, err := pty.Open()
	testbed.Check(t, err)
	defer master.Close()
	defer terminal.Close()
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	os.Stdin = terminal
	_, err = master.WriteString("for the host\n\x04")
	testbed.Check(t, err)
	if got := do(t, newRig(t, plugin.ProtocolGRPC).start(), "stdin"); got != "" {
		t.Errorf("the plugin read %q", got)
	}
}

func TestKillGivesTheGrace(t *testing.T) {
	r := impostor(t,
		"on", "TERM", "[", "pause", "100ms", "warn", "flushed", "exit", "0", "]",
		"say", "1|1|unix|/nonexistent|grpc", "hang")
	var log strings.Builder
	r.cmd.Grace, r.config.Stderr = time.Minute, &log
	_, err := r.newClient().Start()
	testbed.Check(t, err)
	r.kill()
	if log.String() != "flushed\n" || r.cmd.Result.Killed {
		t.Errorf("the log is %q, and the result %+v", log.String(), r.cmd.Result)
	}
}
