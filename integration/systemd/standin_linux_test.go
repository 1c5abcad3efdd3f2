package systemd

import (
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// asInit returns the words that run a command as PID 1, as a container does.
func asInit(t *testing.T) []string {
	t.Helper()
	words := []string{"unshare", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if os.Geteuid() != 0 {
		words = append(words, "--map-root-user")
	}
	if output, err := exec.Command(words[0], append(words[1:], "true")...).CombinedOutput(); err != nil {
		testbed.Skip(t, "needs a PID namespace: "+string(output))
	}
	return words
}

// init returns contain, as seen from outside its namespace.
func (r *run) init() *testbed.Process {
	r.t.Helper()
	testbed.Await(r.t, "the leader to be ready", func() bool { return r.Has("ready") })
	return r.Watch("contain", procfs.Children(r.cmd.Process.Pid)[0])
}

func TestInitReapsOrphans(t *testing.T) {
	testbed.NeedRoot(t)
	r := prepare(t, asInit(t), "--backend subreaper", "(sh -c '. ./wait' member &); touch ready; await exit; exit 3")
	r.write("wait", prelude+`touch "$0"; await go`)
	pid := r.start().init().PID
	// What "docker exec" leaves behind is no part of the workload, and falls to PID 1.
	enter := exec.Command("nsenter", "--target", strconv.Itoa(pid), "--pid", "sh", "-c", "sh -c '. ./wait' stranger &")
	enter.Dir = r.Dir
	testbed.Check(t, enter.Run())
	testbed.Await(t, "the orphans to be ready", func() bool { return r.Has("member") && r.Has("stranger") })

	var orphans []*testbed.Process
	for s := range procfs.Descendants(pid) {
		if line, _ := os.ReadFile("/proc/" + strconv.Itoa(s.PID) + "/cmdline"); strings.Contains(string(line), "./wait") {
			if parent, _ := procfs.ReadStat(s.Parent); parent.Name != "sh" {
				orphans = append(orphans, r.Watch("orphan", s.PID))
			}
		}
	}
	if len(orphans) != 2 {
		t.Fatalf("found %d orphans, want 2", len(orphans))
	}
	r.Tell("go")
	for _, orphan := range orphans {
		testbed.Await(t, "an orphan to be reaped", orphan.Gone)
	}
	r.Tell("exit")
	r.wait().expect(3, report.Exit)
}

func TestInitForwardsSignals(t *testing.T) {
	r := prepare(t, asInit(t), "--backend subreaper",
		"trap 'touch HUP' HUP; trap 'touch USR1' USR1; setsid sleep 100 & touch ready; await never")
	pid1 := r.start().init()
	for name, sig := range map[string]syscall.Signal{"HUP": syscall.SIGHUP, "USR1": syscall.SIGUSR1} {
		pid1.Signal(sig)
		testbed.Await(t, "the leader to get "+name, func() bool { return r.Has(name) })
	}
	pid1.Signal(syscall.SIGTERM)
	r.wait().expect(128+int(syscall.SIGTERM), report.Canceled)
}

func TestSocketActivationNamesTheLeader(t *testing.T) {
	backends(t, func(t *testing.T, flags string) {
		activate := []string{"sh", "-c", `LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<script`, "sh"}
		prepare(t, activate, flags, `[ "$LISTEN_PID" = $$ ] && cat <&3`).start().wait().expect(0, report.Exit, "publish()")

		// Variables that are meant for another process stay so.
		stale := []string{"env", "LISTEN_PID=1", "WATCHDOG_PID=1"}
		prepare(t, stale, flags, "echo pids $LISTEN_PID $WATCHDOG_PID").start().wait().expect(0, report.Exit, "pids 1 1")
	})
}

func TestManagerThatHangs(t *testing.T) {
	t.Parallel()
	runtimeDir := testbed.Dir(t)
	testbed.Check(t, os.Mkdir(runtimeDir+"/systemd", 0o755))
	listener, err := net.Listen("unix", runtimeDir+"/systemd/private")
	testbed.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	testbed.Check(t, os.Chmod(runtimeDir+"/systemd/private", 0o777))
	if os.Geteuid() == 0 {
		testbed.Check(t, os.Chown(runtimeDir, testbed.Nobody, testbed.Nobody))
	}
	start := func(flags string) *run {
		r := prepare(t, []string{"env", "XDG_RUNTIME_DIR=" + runtimeDir}, flags, "")
		testbed.Unprivileged(r.cmd)
		return r.start()
	}
	auto, explicit := start(""), start("--backend systemd")
	auto.wait().expect(0, report.Exit)
	if auto.output != "" {
		t.Error("the fallback was not quiet")
	}
	explicit.wait().expect(125, report.StartFailed, "systemd did not answer on "+runtimeDir)
}

// A container's cgroup looks like the root, but cannot have both processes and controllers.
func TestContainerWithItsOwnCgroup(t *testing.T) {
	needVM(t)
	const remount = `umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec "$@"`
	r := prepare(t, []string{"unshare", "--cgroup", "--mount", "sh", "-c", remount, "sh"}, "--memory 64M", hiddenHog)
	g := r.confine(100)
	r.start().expectOOM(report.Cgroup)
	r.expectEmpty(g)
	expectFiles(t, g, map[string]string{"cgroup.subtree_control": ""})
}

func TestNamedParentTakesLimits(t *testing.T) {
	needVM(t)
	prepare(t, nil, "--memory 64M --cgroup-parent "+string(topGroup(t)), hiddenHog).start().expectOOM(report.Cgroup)
}
