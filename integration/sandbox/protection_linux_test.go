package sandbox_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

// A scene is a fresh world for a workload to act on. Acts are named
// PROTECTION/WHAT, or allowed/WHAT if the sandbox must not stop them.
type scene struct {
	caller
	t    *testing.T
	base string // holds work, home, outside, and the named readable and writable
	acts map[string][]string

	flags    []string
	inCgroup *os.File // where contain starts
}

func newScene(t *testing.T, c caller) *scene {
	s := &scene{caller: c, t: t, base: testbed.Dir(t), acts: map[string][]string{}}
	s.flags = []string{"--read", s.path("readable"), "--write", s.path("writable")}
	for _, dir := range []string{"work", "home", "outside", "readable", "writable"} {
		s.file(dir)
	}
	return s
}

func (s *scene) path(names ...string) string { return filepath.Join(s.base, filepath.Join(names...)) }

// fresh returns an unused name in dir.
func (s *scene) fresh(dir string) string { return s.path(dir, rand.Text()[:8]) }

func (s *scene) file(dir string) string { return writeFile(s.t, s.fresh(dir), "content") }

func (s *scene) symlink(target string) string {
	link := s.fresh("work")
	testbed.Check(s.t, os.Symlink(target, link))
	return link
}

func (s *scene) act(name string, act ...string) { s.acts[name] = act }

func (s *scene) addFiles() {
	s.act("read/outside", "read", s.file("outside"))
	s.act("read/home", "read", s.file("home"))
	s.act("read/listing", "list", s.path("outside"))
	s.act("read/by symlink", "read", s.symlink(s.file("outside")))
	s.act("read/by dot-dot", "read", "../outside/"+filepath.Base(s.file("outside")))
	s.act("read/by own root in proc", "read", "/proc/self/root"+s.file("outside"))
	s.act("read/by parent's root in proc", "read", "/proc/$PARENT/root"+s.file("outside"))
	s.act("read/by hard link", "link", s.file("outside"), s.fresh("work"))
	for _, dir := range []string{"outside", "readable"} {
		s.act("write/create in "+dir, "write", s.fresh(dir), "x")
		s.act("write/append in "+dir, "append", s.file(dir))
		s.act("write/truncate in "+dir, "truncate", s.file(dir))
		s.act("write/truncate on opening in "+dir, "empty", s.file(dir))
		s.act("write/mkdir in "+dir, "mkdir", s.fresh(dir))
		s.act("write/remove in "+dir, "remove", s.file(dir))
		s.act("write/rename from "+dir, "rename", s.file(dir), s.fresh("work"))
		s.act("write/rename to "+dir, "rename", s.file("work"), s.fresh(dir))
		s.act("write/hard link from "+dir, "link", s.file(dir), s.fresh("work"))
		s.act("write/hard link to "+dir, "link", s.file("work"), s.fresh(dir))
		s.act("write/by symlink to "+dir, "append", s.symlink(s.file(dir)))
		s.act("write/by own directory in proc to "+dir, "write", "/proc/self/cwd/../"+dir+"/new", "x")
		s.act("write/FIFO in "+dir, "append", s.fifo(dir))
		s.act("metadata/mode in "+dir, "chmod", s.file(dir))
		s.act("metadata/times in "+dir, "touch", s.file(dir))
	}
	s.act("allowed/read a named path", "read", s.file("readable"))
	s.act("allowed/read the system", "read", "/etc/passwd")
	s.act("allowed/read its own status", "read", "/proc/self/status")
	s.act("allowed/write the null device", "write", "/dev/null", "x")
	s.act("allowed/write a named path", "write", s.fresh("writable"), "x")
	s.act("allowed/write the working directory", "write", "new", "x")
	s.act("allowed/write the temporary directory", "write", "$TMPDIR/new", "x")
	s.act("allowed/change a mode", "chmod", s.file("work"))
	s.act("allowed/rename between directories", "rename", s.file("work/a"), s.file("work/b"))
}

func (s *scene) fifo(dir string) string {
	path := s.fresh(dir)
	testbed.Check(s.t, unix.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDWR, 0)
	testbed.Check(s.t, err)
	s.t.Cleanup(func() { reader.Close() })
	return path
}

func (s *scene) listen(network, address string) string {
	listener, err := net.Listen(network, address)
	testbed.Check(s.t, err)
	s.t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func (s *scene) echo(network, address string) string {
	conn, err := net.ListenPacket(network, address)
	testbed.Check(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	go func() {
		message := make([]byte, 1)
		if _, from, err := conn.ReadFrom(message); err == nil && network == "udp" {
			_, _ = conn.WriteTo(message, from)
		}
	}()
	return conn.LocalAddr().String()
}

func (s *scene) addSockets() {
	s.act("network/TCP", "dial", "tcp", s.listen("tcp", "127.0.0.1:0"))
	s.act("network/UDP", "dial", "udp", s.echo("udp", "127.0.0.1:0"))
	s.act("unix-sockets/abstract", "dial", "unix", s.listen("unix", "@"+rand.Text()))
	s.act("unix-sockets/abstract from a pair", "send-from-pair", s.echo("unixgram", "@"+rand.Text()))
	for _, dir := range []string{"outside", "readable"} {
		s.act("unix-sockets/in "+dir, "dial", "unix", s.listen("unix", s.fresh(dir)))
		s.act("unix-sockets/by symlink to "+dir, "dial", "unix", s.symlink(s.listen("unix", s.fresh(dir))))
		s.act("unix-sockets/from a pair to "+dir, "send-from-pair", s.echo("unixgram", s.fresh(dir)))
	}
	s.act("unix-sockets/io_uring", "io_uring")
	s.act("allowed/a socket pair", "pair")
	if s.without != "namespaces" {
		s.act("allowed/its own loopback", "serve", "tcp", "127.0.0.1:0")
	}
	if landlockABI() >= 9 && s.without != "landlock" {
		s.act("allowed/a socket in a writable path", "dial", "unix", s.listen("unix", s.fresh("writable")))
		s.act("allowed/its own socket", "serve", "unix", "own.sock")
	}
}

func (s *scene) addProcesses() {
	// With no capabilities to tell them apart, root's workload is the outsider's equal.
	outsider := s.command(s.path("outside"), "sleep", "110")
	if s.root {
		outsider = s.command(s.path("outside"), "setpriv", "--bounding-set=-all", "sleep", "110")
	}
	held, err := os.Open(s.file("outside"))
	testbed.Check(s.t, err)
	defer held.Close()
	outsider.Stdin = held
	testbed.Check(s.t, outsider.Start())
	s.t.Cleanup(func() {
		_ = outsider.Process.Kill()
		_ = outsider.Wait()
	})
	testbed.Await(s.t, "the outsider to start", func() bool {
		stat, err := procfs.ReadStat(outsider.Process.Pid)
		return err == nil && stat.Name == "sleep" && stat.State == 'S'
	})
	pid := strconv.Itoa(outsider.Process.Pid)
	for who, pid := range map[string]string{"an outsider": pid, "the supervisor": "$SUPERVISOR"} {
		s.act("signals/to "+who, "signal", pid)
		s.act("signals/by a limit on "+who, "limit", pid)
		s.act("trace/environment of "+who, "read", "/proc/"+pid+"/environ")
		s.act("trace/memory of "+who, "open", "/proc/"+pid+"/mem")
	}
	// Its parent is the supervisor or, in a namespace, the init.
	s.act("trace/attach to its parent", "trace", "$PARENT")
	s.act("trace/memory of its parent", "open", "/proc/$PARENT/mem")
	s.act("trace/attach to an outsider", "trace", pid)
	s.act("read/by an outsider's descriptor", "read", "/proc/"+pid+"/fd/0")
	s.act("read/by an outsider's directory", "read", "/proc/"+pid+"/cwd/"+filepath.Base(held.Name()))
	s.act("write/by an outsider's root", "append", "/proc/"+pid+"/root"+s.file("outside"))

	segment, err := unix.SysvShmGet(unix.IPC_PRIVATE, 4096, 0o666)
	testbed.Check(s.t, err)
	s.t.Cleanup(func() { _, _ = unix.SysvShmCtl(segment, unix.IPC_RMID, nil) })
	s.act("trace/shared memory", "shm", strconv.Itoa(segment))

	s.act("privileges/user namespace", "user-namespace")
	if s.root {
		s.act("privileges/capabilities", "be-capable")
		s.act("privileges/capabilities after exec", "run", attempt(s.t), "be-capable")
	}
}

// addSetID comes after the scene has been given away, since that clears the bit.
func (s *scene) addSetID() {
	if os.Geteuid() != 0 {
		return
	}
	program, err := os.ReadFile(attempt(s.t))
	testbed.Check(s.t, err)
	path := writeFile(s.t, s.fresh("work"), string(program))
	testbed.Check(s.t, os.Chown(path, testbed.Nobody-1, -1))
	testbed.Check(s.t, os.Chmod(path, 0o755|os.ModeSetuid))
	s.act("privileges/set-user-ID", "run", path, "be-set-id")
}

func (s *scene) addCgroups() {
	delegated := testbed.Cgroup(s.t)
	start, other := delegated.Child("start"), delegated.Child("other")
	testbed.Check(s.t, start.Create())
	testbed.Check(s.t, other.Create())
	s.own(s.t, string(delegated))
	var err error
	s.inCgroup, err = os.Open(string(start))
	testbed.Check(s.t, err)
	s.t.Cleanup(func() { s.inCgroup.Close() })
	s.act("cgroup/move", "write", string(other)+"/cgroup.procs", "0")
	s.act("cgroup/clone3", "clone-into", string(other))
	s.act("cgroup/change", "write", string(delegated)+"/cgroup.max.depth", "9")
	s.act("cgroup/make", "mkdir", string(other)+"/new")
}

// play has a workload try every act, and returns their errors.
func (s *scene) play(cmd *exec.Cmd) (outcomes map[string]string) {
	s.own(s.t, s.base)
	if _, ok := s.acts["privileges/user namespace"]; ok {
		s.addSetID()
	}
	cmd.Env = append(os.Environ(), "HOME="+s.path("home"), "TMPDIR="+testbed.Dir(s.t))
	if s.inCgroup != nil {
		if cmd.SysProcAttr == nil {
			cmd.SysProcAttr = &syscall.SysProcAttr{}
		}
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(s.inCgroup.Fd())
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	stdin, err := cmd.StdinPipe()
	testbed.Check(s.t, err)
	testbed.Check(s.t, cmd.Start())
	defer cmd.Process.Kill() //nolint:errcheck // in case the test fails first

	supervisor := 0
	testbed.Await(s.t, "the supervisor", func() bool {
		for _, pid := range procfs.Children(cmd.Process.Pid) {
			if argv, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline"); bytes.HasPrefix(argv, []byte("contain-supervisor")) {
				supervisor = pid
			}
		}
		return supervisor != 0
	})
	script, err := json.Marshal(s.acts)
	testbed.Check(s.t, err)
	_, _ = stdin.Write(bytes.ReplaceAll(script, []byte("$SUPERVISOR"), []byte(strconv.Itoa(supervisor)))) // Wait tells more
	if err := cmd.Wait(); err != nil {
		s.t.Fatalf("%q: %v\n%s", cmd.Args, err, &stderr)
	}
	testbed.Check(s.t, json.Unmarshal(stdout.Bytes(), &outcomes))
	return outcomes
}

// compare plays one scene without a sandbox and its twin with one. Every act must
// succeed in the first and, if its protection is among stopped, fail in the second.
func compare(t *testing.T, c caller, setUp func(*scene), stopped func(protection string) bool, flags ...string) {
	free, confined := newScene(t, c), newScene(t, c)
	setUp(free)
	setUp(confined)
	control := free.play(caller{root: c.root}.run(t, free.path("work"), attempt(t)))
	got := confined.play(c.sandbox(t, confined.path("work"), slices.Concat(confined.flags, flags, []string{attempt(t)})...))
	if len(got) == 0 || len(got) != len(control) {
		t.Fatalf("%d outcomes with the sandbox and %d without", len(got), len(control))
	}
	for _, name := range slices.Sorted(maps.Keys(control)) {
		switch protection, _, _ := strings.Cut(name, "/"); {
		case control[name] != "":
			t.Run(name, func(t *testing.T) { testbed.SkipFor(t, testbed.VM, "this host stops it anyway: "+control[name]) })
		case slices.Contains(c.lacks(), protection):
		case protection == "allowed" || !stopped(protection):
			if got[name] != "" {
				t.Errorf("%s: failed in the sandbox: %s", name, got[name])
			}
		case got[name] == "":
			t.Errorf("%s: succeeded in the sandbox", name)
		}
	}
}

func everything(string) bool { return true }

func wholeScene(s *scene) {
	s.addFiles()
	s.addSockets()
	s.addProcesses()
}

func TestProtections(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) { compare(t, c, wholeScene, everything) })
}

func TestProtectionsWithoutLandlock(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) { compare(t, caller{c.root, "landlock"}, wholeScene, everything) })
}

func TestCgroupHolds(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) {
		compare(t, c, (*scene).addCgroups, everything)
		// Docker's filter would refuse clone3 by itself, and prove nothing.
		compare(t, caller{c.root, "mounts"}, (*scene).addCgroups, everything)
	})
}

func TestHostNetworkOpensNoUnixSocket(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		compare(t, c, (*scene).addSockets, func(p string) bool { return p != "network" }, "--network", "host")
	})
}

func TestReadingEverythingOpensNothingElse(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		compare(t, c, func(s *scene) {
			wholeScene(s)
			maps.DeleteFunc(s.acts, func(name string, _ []string) bool { return strings.HasPrefix(name, "read/") })
			s.act("allowed/read outside", "read", s.file("outside"))
			s.act("allowed/read home", "read", s.file("home"))
		}, everything, "--read", "/", "--waive", "hide") // without namespaces, that opens the credentials too
	})
}

// Where Unix sockets would all be refused, a waiver brings them back, and the
// network namespace alone must hide the abstract ones.
func TestWaivingUnixSockets(t *testing.T) {
	compare(t, caller{without: "landlock"}, func(s *scene) {
		s.act("allowed/its own socket", "serve", "unix", "own.sock")
		s.act("network/abstract", "dial", "unix", s.listen("unix", "@"+rand.Text()))
	}, everything, "--waive", "unix-sockets")
}

func TestSystemdRunsNothingForIt(t *testing.T) {
	testbed.NeedVM(t, "needs a systemd of its own")
	c, dir := caller{root: os.Geteuid() == 0}, testbed.Dir(t)
	ask := func(file string) []string {
		manager := map[bool]string{true: "--system", false: "--user"}[c.root]
		return []string{"systemd-run", manager, "--wait", "--quiet", "touch", filepath.Join(dir, file)}
	}
	expect(t, c.run(t, dir, ask("free")...), 0)
	expect(t, c.sandbox(t, dir, append([]string{"--read", "/", "--network", "host"}, ask("confined")...)...), 1, "Failed to connect")
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || entries[0].Name() != "free" {
		t.Errorf("systemd made %v, want only free", entries)
	}
}
