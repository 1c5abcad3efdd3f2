package network_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// worldVariable is set in the namespaces, to the directory that holds their files.
const worldVariable = "CONTAIN_TEST_WORLD"

var (
	worldDir = os.Getenv(worldVariable)
	noWorld  error // why the tests are not in their namespaces
)

func TestMain(m *testing.M) {
	if worldDir == "" {
		noWorld = runInNamespaces()
	} else if err := furnishWorld(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	testbed.Main(m)
}

// runInNamespaces runs the tests again and exits, unless it cannot.
func runInNamespaces() error {
	if os.Getenv("CONTAIN_TEST_BIN") == "" { // fetch the modules that the programs need, while that is possible
		_ = exec.Command("go", "list", "-deps", "../../cmd/...", "./netpeer").Run()
	}
	dir, err := os.MkdirTemp("/tmp", "world")
	if err != nil {
		return err
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToLower(entry), "=")
		return strings.HasSuffix(name, "_proxy") || strings.HasPrefix(name, "npm_config_")
	})
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, worldVariable+"="+dir), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	runtime.LockOSThread()
	err = cmd.Run()
	os.RemoveAll(dir)
	if cmd.ProcessState != nil {
		syscall.Exit(cmd.ProcessState.ExitCode())
	}
	return err
}

func furnishWorld() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	loopback, _ := unix.NewIfreq("lo")
	loopback.SetUint16(unix.IFF_UP)
	err = errors.Join(unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, loopback), os.Chmod(worldDir, 0o755))
	for name, text := range map[string]string{
		"hosts":         "127.0.0.1 localhost\n::1 localhost\n",
		"resolv.conf":   "nameserver " + dnsAddress + "\nsearch corp.example.net\n",
		"nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
	} {
		err = errors.Join(err, replaceFile("/etc/"+name, filepath.Join(worldDir, name), text))
	}
	if err != nil {
		return err
	}
	return errors.Join(serveDNS(), makeCertificate())
}

// replaceFile mounts a new file over path, even if that is a link that leads nowhere.
func replaceFile(path, by, text string) error {
	if err := errors.Join(os.WriteFile(by, []byte(text), 0o644), os.Chmod(by, 0o644)); err != nil {
		return err
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, by, unix.OPEN_TREE_CLONE)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return unix.MoveMount(tree, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// A user runs contain without privileges, in a directory of its own.
type user struct {
	t    testing.TB
	dir  string
	env  []string
	root bool
}

// newUser begins every test. It skips outside the namespaces.
func newUser(t testing.TB) *user {
	t.Helper()
	if noWorld != nil {
		testbed.Skip(t, "needs root, for a network namespace: "+noWorld.Error())
	}
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	dir := testbed.Dir(t)
	return &user{t: t, dir: dir, env: []string{
		"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=" + dir + "/home", "CONTAIN_STATE_DIR=" + testbed.Dir(t) + "/state",
		"PEER=" + peer(t), "SSL_CERT_FILE=" + certificateFile,
	}}
}

func peer(t testing.TB) string { return testbed.Binary(t, "integration/network/netpeer") }

func (u *user) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	if cmd.Dir, cmd.Env = u.dir, u.env; !u.root {
		testbed.Unprivileged(cmd)
	}
	return cmd
}

// contain returns a command of contain's. flags is split at spaces.
func (u *user) contain(flags string, args ...string) *exec.Cmd {
	return u.command(slices.Concat([]string{testbed.Contain(u.t)}, strings.Fields(flags), args)...)
}

// sandboxFlags opens what every workload here needs.
func (u *user) sandboxFlags() string {
	return fmt.Sprintf(" --sandbox --env PEER --env SSL_CERT_FILE --read %s --read %s --timeout %v ", peer(u.t), certificateFile, 2*testbed.Patience())
}

// sandbox returns a run of a shell script, in which $PEER is the program in ./netpeer.
func (u *user) sandbox(flags, script string) *exec.Cmd {
	return u.contain("run --report report.json"+u.sandboxFlags()+flags, "--", "sh", "-c", script)
}

type outcome struct {
	status         int
	stdout, stderr string
}

func (u *user) finish(cmd *exec.Cmd) outcome {
	u.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	testbed.Start(u.t, cmd)
	_ = testbed.Within(u.t, "the command to end", cmd.Wait)
	return outcome{testbed.Status(cmd.ProcessState), strings.TrimSpace(stdout.String()), stderr.String()}
}

// succeed returns the output of a command that must succeed.
func (u *user) succeed(cmd *exec.Cmd) string {
	u.t.Helper()
	o := u.finish(cmd)
	if o.status != 0 {
		u.t.Fatalf("%q: %+v", cmd.Args[1:], o)
	}
	return o.stdout
}

func (u *user) expect(cmd *exec.Cmd, want string) {
	u.t.Helper()
	if got := u.succeed(cmd); got != want {
		u.t.Errorf("%q printed %.300q, want %.300q", cmd.Args[1:], got, want)
	}
}

// fail runs a command that must fail, and say each of texts on one of its streams.
func (u *user) fail(cmd *exec.Cmd, texts ...string) outcome {
	u.t.Helper()
	o := u.finish(cmd)
	if o.status == 0 || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(o.stdout+o.stderr, text) }) {
		u.t.Errorf("%q: %+v, want a failure with %q", cmd.Args[1:], o, texts)
	}
	return o
}

// start starts a named workload, until the test ends.
func (u *user) start(name, flags string, args ...string) {
	u.t.Helper()
	u.t.Cleanup(func() { _ = u.contain("stop --kill " + name).Run() })
	u.succeed(u.contain("start --name "+name+u.sandboxFlags()+flags, args...))
}

func (u *user) report() report.Report { return testbed.ReadReport(u.t, u.dir+"/report.json") }

// expectDenied checks the last report's refusals, each written "TARGET => REMEDY".
func (u *user) expectDenied(want ...string) {
	u.t.Helper()
	var got []string
	for _, d := range u.report().Sandbox.Denied {
		if d.Kind != report.AccessConnect {
			continue
		}
		if got = append(got, d.Target); d.Remedy != nil {
			got[len(got)-1] += " => " + *d.Remedy
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		u.t.Errorf("refused %q, want %q", got, want)
	}
}

func (u *user) write(name, text string) {
	testbed.WriteProgram(u.t, filepath.Join(u.dir, name), []byte(text))
}

func (u *user) gateway(o *testbed.Observer) *testbed.Process { return u.helper(o, "contain-gateway") }

// helper finds the one process that serves the user in a role, and proves it alive.
func (u *user) helper(o *testbed.Observer, role string) *testbed.Process {
	u.t.Helper()
	proc := func(pid, file string) string {
		data, _ := os.ReadFile("/proc/" + pid + "/" + file)
		return string(data)
	}
	var found int
	testbed.Await(u.t, role, func() bool {
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			if !strings.HasPrefix(proc(entry.Name(), "cmdline"), role) && proc(entry.Name(), "comm") != role+"\n" {
				continue
			}
			// Its sibling is the sandbox's init, whose directory is the user's.
			_, parent, _ := strings.Cut(proc(entry.Name(), "status"), "PPid:\t")
			parent, _, _ = strings.Cut(parent, "\n")
			threads, _ := os.ReadDir("/proc/" + parent + "/task")
			for _, thread := range threads {
				for sibling := range strings.FieldsSeq(proc(parent, "task/"+thread.Name()+"/children")) {
					if dir, _ := os.Readlink("/proc/" + sibling + "/cwd"); dir == u.dir {
						found, _ = strconv.Atoi(entry.Name())
					}
				}
			}
		}
		return found != 0
	})
	return o.Watch(role, found)
}

// need skips a test for want of a program that a sandbox can run.
func need(t testing.TB, program string) {
	t.Helper()
	for _, dir := range []string{"/usr/local/bin/", "/usr/bin/"} {
		if _, err := os.Stat(dir + program); err == nil {
			return
		}
	}
	testbed.Skip(t, "needs "+program)
}
