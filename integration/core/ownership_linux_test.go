package core_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func (r *run) supervisor() *testbed.Process {
	r.t.Helper()
	for _, pid := range procfs.Children(r.cmd.Process.Pid) {
		if s, _ := procfs.ReadStat(pid); s.Name == "contain-super" {
			return r.Watch("supervisor", pid)
		}
	}
	r.t.Fatal("contain has no supervisor")
	return nil
}

func TestLeftoversAreNamedWithTheirPorts(t *testing.T) {
	r := prepare(t, "--linger 0", "detached [ listen server publish server hang ] await exit")
	hostile := r.Path("a\x1b[2J\n") // a process is named after the file that it runs
	os.Symlink(testbed.Fixture(t), hostile)
	r.cmd.Args[slices.Index(r.cmd.Args, "--")+1] = hostile
	server := r.start().await("server")
	r.Tell("exit")
	r.expect(0, report.Exit)
	r.AssertGone()
	port, _ := os.ReadFile(r.Path("server.port"))
	r.expectStderr(fmt.Sprintf(`contain: ended 1 leftover process: a\x1b[2J\n (pid %d, port %s)`+"\n", server.PID, port))
}

func TestKilledHostsTreeGetsTermThenGraceThenKill(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]string{"direct": "", "relayed": "--idle-timeout 1h", "pty": "--pty"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			log := testbed.Dir(t) + "/events"
			r := prepare(t, flags+" --grace "+testbed.Margin.String()+" --events "+log, "detached [ on TERM [ flood 200000 touch asked ] publish stubborn hang ] ignore TERM publish leader hang").start()
			r.await("stubborn")
			r.await("leader")
			r.supervisor()
			r.host.Kill()
			r.expect(-9, report.LeaseLost)
			r.AwaitGone()
			if _, kinds := readEvents(t, log); !r.Has("asked") || len(kinds) != 4 {
				t.Errorf("its handler printed and finished: %t; events %v", r.Has("asked"), kinds)
			}
		})
	}
}

func TestSupervisorThatWasStoppedIsContinued(t *testing.T) {
	r := prepare(t, "", "publish leader await exit").start()
	r.await("leader")
	r.supervisor().Signal(syscall.SIGSTOP)
	r.Tell("exit")
	r.expect(0, report.Exit)
}

func TestStopRequestThatLosesOutputIsNoSuccess(t *testing.T) {
	unread, pipe, _ := os.Pipe()
	defer unread.Close()
	defer pipe.Close()
	r := prepare(t, "--idle-timeout 1h", "publish leader await go flood 70000")
	r.cmd.Stdout = pipe
	r.start().await("leader")
	supervisor := r.supervisor()
	r.Tell("go")
	testbed.Await(t, "the workload to finish", func() bool { return len(procfs.Children(supervisor.PID)) == 0 })
	r.host.Signal(syscall.SIGTERM)
	testbed.Within(t, "contain to return", r.cmd.Wait)
	if status := r.cmd.ProcessState.ExitCode(); status != 125 || !strings.Contains(r.stderr.String(), "was not all read") {
		t.Errorf("status %d: %s", status, &r.stderr)
	}
}

func TestTimeoutFiresWhileTheHostIsStopped(t *testing.T) {
	t.Parallel()
	r := prepare(t, "--timeout "+testbed.Margin.String(), "publish leader hang").start()
	leader := r.await("leader")
	r.host.Signal(syscall.SIGSTOP)
	testbed.Await(t, "the leader to be ended", leader.Gone)
	r.host.Signal(syscall.SIGCONT)
	result := r.expect(124, report.Timeout)
	if p := result.Tree[0]; p.PID != leader.PID || p.Name != "fixture" || p.State == "" || p.CPU == nil || p.Parent == 0 {
		t.Errorf("the tree is %+v", result.Tree)
	}
}

func TestFallbacks(t *testing.T) {
	testbed.Cgroup(t) // or skip
	for refused, backend := range map[string]report.Backend{
		"clone3":                               report.Cgroup,
		"pidfd_open":                           report.Cgroup,
		"mkdirat":                              report.Subreaper,
		"mkdirat,pidfd_open,pidfd_send_signal": report.Subreaper,
	} {
		t.Run(refused, func(t *testing.T) {
			r := prepare(t, "--grace 100ms --linger 0", "detached [ ignore TERM publish escapee hang ] await exit")
			r.behind(testbed.Fixture(t), r.Dir, "refuse", refused).start().await("escapee")
			r.Tell("exit")
			if result := r.expect(0, report.Exit); result.Backend != backend && result.Backend != report.Systemd {
				t.Errorf("it ran on %s", result.Backend)
			}
			r.AssertGone()
		})
	}
}

// Being able to make a cgroup is not being able to enter it.
func TestCgroupThatCannotBeEntered(t *testing.T) {
	testbed.NeedRoot(t)
	own := testbed.Cgroup(t)
	if err := os.Chown(string(own), testbed.Nobody, testbed.Nobody); err != nil {
		t.Fatal(err)
	}
	dir, err := os.Open(string(own))
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	for flags, status := range map[string]int{"": 0, "--backend cgroup": 125} {
		r := prepare(t, flags, "touch ran")
		r.cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(dir.Fd())}
		testbed.Unprivileged(r.cmd)
		result := r.start().expect(status, map[int]report.Reason{0: report.Exit, 125: report.StartFailed}[status])
		if left, _ := own.Children(); len(left) > 0 || r.Has("ran") != (status == 0) || result.Backend == report.Cgroup {
			t.Errorf("%q: ran %t on %q, and left %v", flags, r.Has("ran"), result.Backend, left)
		}
	}
}

func TestInsideACgroupNamespace(t *testing.T) {
	testbed.NeedRoot(t)
	own := testbed.Cgroup(t)
	r := prepare(t, "--backend cgroup", "publish leader await exit")
	r.behind("sh", "-c", `echo $$ >"$0/cgroup.procs" && exec unshare --cgroup "$@"`, string(own)).start()
	if leaf, err := cgroup.Of(r.await("leader").PID); err != nil || leaf.Parent().Parent() != own {
		t.Errorf("the leader is in %s, %v; want it beneath %s", leaf, err, own)
	}
	r.Tell("exit")
	r.expect(0, report.Exit)
}

func TestContainInsideContain(t *testing.T) {
	parent := testbed.Cgroup(t)
	r := prepare(t, "--grace 1h", "detached [ ignore TERM publish escapee hang ] hang")
	r.behind(testbed.Contain(t), "run", "--grace", "100ms", "--cgroup-parent", string(parent), "--").start()
	leaf, err := cgroup.Of(r.await("escapee").PID)
	if err != nil || leaf.Parent().Parent().Parent() != parent {
		t.Errorf("the inner workload is in %s, %v", leaf, err)
	}
	r.host.Signal(syscall.SIGTERM)
	testbed.Within(t, "the outer contain to return", r.cmd.Wait)
	r.AssertGone()
	if left, _ := parent.Children(); len(left) > 0 {
		t.Errorf("cgroups are left: %v", left)
	}
}

func TestMemberThatLeftTheCgroupIsStillEnded(t *testing.T) {
	parent, elsewhere := testbed.Cgroup(t), testbed.Cgroup(t)
	r := prepare(t, "--grace 0 --linger 0 --cgroup-parent "+string(parent), "detached [ publish mover hang ] await exit").start()
	if err := elsewhere.Add(r.await("mover").PID); err != nil {
		t.Fatal(err)
	}
	r.Tell("exit")
	r.expect(0, report.Exit)
	r.AssertGone()
}

// Only an ancestor that outlives the host can still find such a member.
func TestMemberThatLeftTheCgroupDiesWithTheHost(t *testing.T) {
	parent, elsewhere := testbed.Cgroup(t), testbed.Cgroup(t)
	r := prepare(t, "--grace 0 --cgroup-parent "+string(parent), "detached [ publish mover hang ] publish leader hang").start()
	if err := elsewhere.Add(r.await("mover").PID); err != nil {
		t.Fatal(err)
	}
	r.await("leader")
	r.supervisor()
	r.host.Kill()
	r.expect(-9, report.LeaseLost)
	r.AwaitGone()
}

func TestChildrenFromBeforeAreNeverSignalled(t *testing.T) {
	for _, backend := range []string{"auto", "subreaper"} {
		r := prepare(t, "--backend "+backend, "detached [ publish escapee hang ] hang")
		r.behind("sh", "-c", `f=$0 d=$1; shift; "$f" "$d" child [ publish young hang ] publish elder hang >&- 2>&- & exec "$@"`, testbed.Fixture(t), r.Dir).start()
		bystanders := []*testbed.Process{r.Await("elder"), r.Await("young")}
		escapee := r.await("escapee")
		r.supervisor().Kill()
		r.expect(125, report.SupervisorLost)
		if !escapee.Gone() || slices.ContainsFunc(bystanders, (*testbed.Process).Exited) {
			t.Errorf("%s: the escapee is gone: %t; a bystander may have died", backend, escapee.Gone())
		}
	}
}

// In a PID namespace of its own the test can choose who gets a dead leader's number.
// Everything else there is stopped meanwhile, or a new thread could take it. The
// host is stopped first, since it would continue the supervisor.
func TestSuccessorOfTheLeaderIsNeverSignalled(t *testing.T) {
	testbed.NeedRoot(t)
	const script = `
		"$0" run --leftovers wait --backend subreaper -- "$1" "$2" detached [ publish daemon hang ] publish leader &
		host=$!
		until [ -e "$2/daemon.pid" ] && [ -e "$2/leader.pid" ] && [ ! -e "/proc/$(cat "$2/leader.pid")" ]; do :; done
		leader=$(cat "$2/leader.pid") daemon=$(cat "$2/daemon.pid")
		others="$host $(cut -d' ' -f4 /proc/$daemon/stat) $daemon"
		for pid in $others; do
			kill -STOP $pid
			while grep -qv ') T ' /proc/$pid/task/*/stat; do :; done
		done
		echo $((leader - 1)) >/proc/sys/kernel/ns_last_pid
		sleep 100 &
		[ $! = $leader ] || { echo "the number was not reused"; exit 1; }
		kill -CONT $others
		kill -HUP $host; kill -TERM $host; wait $host
		kill -USR1 $leader; wait $leader; echo $?`
	cmd := exec.CommandContext(t.Context(), "unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", script, testbed.Contain(t), testbed.Fixture(t), testbed.Dir(t))
	var out []byte
	testbed.Within(t, "the script", func() (err error) { out, err = cmd.Output(); return err })
	if want := strconv.Itoa(128+int(syscall.SIGUSR1)) + "\n"; string(out) != want {
		t.Errorf("the stranger ended with %q, want %q from the test's own signal", out, want)
	}
}

func TestAsPID1(t *testing.T) {
	testbed.NeedRoot(t)
	r := prepare(t, "", "raise TERM hang").behind("unshare", "--pid", "--fork", "--mount-proc", "--kill-child").start()
	r.expect(128+int(syscall.SIGTERM), report.Signal)
}

func TestSurvivorOfAnotherUser(t *testing.T) {
	testbed.NeedRoot(t)
	t.Parallel()
	// A set-user-ID copy of the fixture plays sudo. Only the test's user can reach it.
	private := testbed.Dir(t)
	program, _ := os.ReadFile(testbed.Fixture(t))
	sudo := private + "/sudo"
	testbed.Check(t, errors.Join(os.Chown(private, 0, testbed.Nobody), os.Chmod(private, 0o750)))
	testbed.WriteProgram(t, sudo, program)
	testbed.Check(t, os.Chmod(sudo, os.ModeSetuid|0o755))
	delegated := testbed.Cgroup(t)
	for _, name := range []string{"", "/cgroup.procs"} {
		os.Chown(string(delegated)+name, testbed.Nobody, testbed.Nobody)
	}
	dir, _ := os.Open(string(delegated))
	defer dir.Close()

	for backend, status := range map[string]int{"cgroup": 0, "subreaper": 125} {
		r := prepare(t, "--grace 0 --linger 0 --backend "+backend, "daemon [ setuid publish root hang ] await root.pid await exit")
		r.cmd.Args[slices.Index(r.cmd.Args, "--")+1] = sudo
		r.cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(dir.Fd())}
		testbed.Unprivileged(r.cmd)
		root := r.start().await("root")
		r.Tell("exit")
		result := r.expect(status, report.Exit)
		named := result.SurvivorCount == 1 && result.Survivors[0].PID == root.PID && strings.Contains(r.stderr.String(), "could not be killed")
		if root.Exited() != (status == 0) || named != (status != 0) {
			t.Errorf("%s: it is dead: %t; %+v; %s", backend, root.Exited(), result.Survivors, &r.stderr)
		}
	}
}

// The version 1 freezer holds a process in state D, where not even SIGKILL reaches it.
func TestUnkillableMemberIsASurvivor(t *testing.T) {
	testbed.NeedRoot(t)
	t.Parallel()
	freezer, err := os.MkdirTemp("/sys/fs/cgroup/freezer", "test-")
	if err != nil {
		testbed.SkipFor(t, testbed.VM, "needs the version 1 freezer")
	}
	set := func(file, value string) { os.WriteFile(freezer+"/"+file, []byte(value), 0) }
	defer testbed.Await(t, "the freezer to empty", func() bool { set("freezer.state", "THAWED"); return os.Remove(freezer) == nil })

	r := prepare(t, "--grace 0 --linger 0 --cgroup-parent "+string(testbed.Cgroup(t)), "daemon [ publish stuck hang ] await exit").start()
	stuck := r.await("stuck")
	defer stuck.Kill()
	set("cgroup.procs", strconv.Itoa(stuck.PID))
	set("freezer.state", "FROZEN")
	testbed.Await(t, "the freeze", func() bool { state, _ := os.ReadFile(freezer + "/freezer.state"); return string(state) == "FROZEN\n" })
	r.Tell("exit")
	if result := r.expect(125, report.Exit); result.SurvivorCount != 1 || result.Survivors[0].State != report.Uninterruptible {
		t.Errorf("survivors: %+v", result.Survivors)
	}
}
