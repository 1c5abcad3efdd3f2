package named_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// withDaemon starts a process that nothing links to the leader.
const withDaemon = "call [ daemon [ publish escapee hang ] ] publish leader hang"

// owners returns the supervisor and the keeper that a workload's record names.
func (u *user) owners(name string) (supervisor, keeper *testbed.Process) {
	u.t.Helper()
	var record struct{ Supervisor, Keeper struct{ PID int } }
	u.decode(testbed.Read(u.t, u.file(name, "record")), &record)
	o := testbed.Observe(u.t)
	return o.Watch("supervisor", record.Supervisor.PID), o.Watch("keeper", record.Keeper.PID)
}

// killOwners kills a workload's supervisor and keeper, so that neither can answer the other's death.
func (u *user) killOwners(name string) {
	u.t.Helper()
	supervisor, keeper := u.owners(name)
	keeper.Suspend(u.t)
	u.kill(supervisor)
	u.kill(keeper)
}

// tempDirOf returns the temporary directory that a process was given as TMPDIR.
func tempDirOf(t *testing.T, process *testbed.Process) string {
	t.Helper()
	_, rest, _ := strings.Cut("\x00"+testbed.Read(t, "/proc/"+strconv.Itoa(process.PID)+"/environ"), "\x00TMPDIR=")
	dir, _, _ := strings.Cut(rest, "\x00")
	if _, err := os.Stat(dir); err != nil || !strings.HasPrefix(filepath.Base(dir), "contain-") {
		t.Fatalf("TMPDIR is %q: %v", dir, err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func wantRemoved(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); !os.IsNotExist(err) {
		t.Errorf("%s is still there (%v)", path, err)
	}
}

// fromGo returns a command that is named web, and has a temporary directory.
func (u *user) fromGo(t *testing.T, backend report.Backend, script string) *contain.Cmd {
	t.Setenv("CONTAIN_STATE_DIR", u.state)
	argv := u.Argv(script)
	cmd := contain.Command(argv[0], argv[1:]...)
	cmd.Name, cmd.Backend, cmd.TempDirEnv, cmd.ReportPath = "web", backend, []string{"TMPDIR"}, u.Path("report")
	return cmd
}

func TestKillingTheSupervisorOfAReleasedWorkload(t *testing.T) {
	ways := map[string]func(*testing.T, *user, report.Backend){
		"start": func(_ *testing.T, u *user, backend report.Backend) {
			u.ok(u.fixture("start --name web --report "+u.Path("report")+" --backend "+string(backend), withDaemon)...)
		},
		"Detach": func(t *testing.T, u *user, backend report.Backend) {
			cmd := u.fromGo(t, backend, withDaemon)
			cmd.Detach, cmd.Pool = true, contain.NewPool(1)
			defer cmd.Pool.Close()
			testbed.Check(t, cmd.Start())
		},
		"Release": func(t *testing.T, u *user, backend report.Backend) {
			cmd := u.fromGo(t, backend, withDaemon)
			testbed.Check(t, cmd.Start())
			u.Await("leader")
			u.Await("escapee")
			testbed.Check(t, cmd.Process.Release())
		},
	}
	for way, start := range ways {
		for _, backend := range []report.Backend{report.Cgroup, report.Subreaper} {
			t.Run(way+"/"+string(backend), func(t *testing.T) {
				u := newUser(t)
				if backend == report.Cgroup {
					testbed.Cgroup(t) // or skip
				}
				start(t, u, backend)
				leader, escapee := u.Await("leader"), u.Await("escapee")
				var record struct{ Cgroup string }
				u.decode(testbed.Read(t, u.file("web", "record")), &record)
				left := []string{record.Cgroup}
				if way != "start" {
					left = append(left, tempDirOf(t, leader))
				}
				supervisor, keeper := u.owners("web")
				_, waited := u.begin("wait", "web")
				supervisor.Kill()

				u.check(testbed.Receive(t, "wait", waited), 125, "its supervisor")
				if !leader.Exited() || !escapee.Exited() {
					t.Error("wait returned before the processes were dead")
				}
				for _, path := range left {
					wantRemoved(t, path)
				}
				complete := way != "Release" || backend == report.Cgroup
				if r := testbed.ReadReport(t, u.Path("report")); r.Reason != report.SupervisorLost || r.Guarantees.EscapeesHeld != complete {
					t.Errorf("%+v", r)
				}
				if complete {
					u.wantEnding("web", 125, report.SupervisorLost)
					u.ok("stop", "web")
				}
				wantDead(t, true, keeper)
			})
		}
	}
}

func TestKillingTheSupervisorOfWhatIsKept(t *testing.T) {
	u := newUser(t)
	run := u.command(u.fixture("run --name web --backend subreaper --leftovers keep --report "+u.Path("report"), "detached [ publish kept hang ] await kept.pid")...)
	testbed.Check(t, testbed.Within(t, "the run", run.Run))
	kept := u.Await("kept")
	supervisor, _ := u.owners("web")
	supervisor.Kill()
	u.wantEnding("web", 125, report.SupervisorLost)
	if r := testbed.ReadReport(t, u.Path("report")); !kept.Gone() || r.Reason != report.Exit || !r.Kept {
		t.Errorf("gone: %t; the run's own report: %+v", kept.Gone(), r)
	}
}

func TestKillingTheSupervisorOfAnEmptyJob(t *testing.T) {
	u := newUser(t)
	u.ok("start", "--name", "job", "--empty", "--backend", "subreaper")
	_, done := u.begin(u.fixture("exec job", withDaemon)...)
	u.Await("leader")
	u.Await("escapee")
	supervisor, _ := u.owners("job")
	supervisor.Kill()
	u.wantEnding("job", 125, report.SupervisorLost)
	u.AssertGone()
	u.check(testbed.Receive(t, "exec", done), 125)
}

func TestKillingTheSupervisorBeforeTheRelease(t *testing.T) {
	u := newUser(t)
	_, done := u.begin(u.fixture("start --name web --backend subreaper --ready-log never", withDaemon)...)
	leader := u.Await("leader")
	u.Await("escapee")
	u.supervisorOf(leader).Kill()
	u.check(testbed.Receive(t, "start", done), 125, "lost its supervisor: it died of SIGKILL")
	u.AssertGone()
}

func TestKillingTheKeeper(t *testing.T) {
	u := newUser(t)
	u.ok(u.fixture("start --name web", withDaemon)...)
	u.Await("leader")
	u.Await("escapee")
	_, keeper := u.owners("web")
	keeper.Kill()
	u.wantEnding("web", 125, report.LeaseLost)
	u.AssertGone()
}

func TestKeeperEndsWithItsWorkload(t *testing.T) {
	u := newUser(t)
	u.ok(u.fixture("start --name web --report "+u.Path("report"), "hang")...)
	supervisor, keeper := u.owners("web")
	u.ok("stop", "web")
	wantDead(t, true, supervisor, keeper)
	if testbed.ReadReport(t, u.Path("report")).Reason != report.Canceled {
		t.Error("the keeper has replaced the report")
	}
}

func TestStopContinuesASuspendedKeeper(t *testing.T) {
	u := newUser(t)
	u.ok(u.fixture("start --name web --backend subreaper", withDaemon)...)
	u.Await("leader")
	u.Await("escapee")
	supervisor, keeper := u.owners("web")
	keeper.Suspend(t)
	u.kill(supervisor)
	u.ok("stop", "web")
	u.AssertGone()
}

func TestAPlainRunHasNoKeeper(t *testing.T) {
	u := newUser(t)
	run, done := u.begin(u.fixture("run --name web", "publish leader await exit")...)
	supervisor := u.supervisorOf(u.Await("leader"))
	if children := procfs.Children(run.Process.Pid); len(children) != 1 || children[0] != supervisor.PID {
		t.Errorf("the host's children are %v, and the supervisor is %d", children, supervisor.PID)
	}
	u.Tell("exit")
	u.check(testbed.Receive(t, "the run", done), 0)
}

func TestLostWorkload(t *testing.T) {
	for _, remedy := range []string{"stop web", "stop --all", "gc", "start --name web true"} {
		t.Run(remedy, func(t *testing.T) {
			u, group := newCgroupUser(t)
			cmd := u.fromGo(t, "", withDaemon)
			cmd.Detach, cmd.CgroupParent = true, string(group)
			testbed.Check(t, cmd.Start())
			leader, escapee := u.Await("leader"), u.Await("escapee")
			tempDir := tempDirOf(t, leader)
			u.killOwners("web")
			u.wantState("web", named.Lost)
			u.want(125, []string{"wait", "web"}, "supervisor was killed")
			if plan := u.ok("gc", "--dry-run"); !strings.HasPrefix(plan, "would end web: 2 processes") {
				t.Errorf("dry run: %q", plan)
			}
			wantDead(t, false, leader, escapee)

			u.ok(strings.Fields(remedy)...)
			if remedy != "gc" {
				u.ok("stop", "web")
			}
			wantChildren(t, group, 0)
			wantDead(t, true, leader, escapee)
			wantRemoved(t, tempDir)
		})
	}
}

func TestGCRemovesTheTemporaryDirectoryOfARunWithNoName(t *testing.T) {
	testbed.NeedSandbox(t)
	u, _ := newCgroupUser(t)
	tmp := testbed.Dir(t)
	u.env = append(u.env, "TMPDIR="+tmp)
	run := u.command("run", "--sandbox", "--write", u.Dir, "--", "sh", "-c", `touch "$0"; exec sleep 100`, u.Path("up"))
	run.Dir = u.Dir
	testbed.Start(t, run)
	testbed.Await(t, "the workload", func() bool { return u.Has("up") })
	host, supervisor := u.Watch("host", run.Process.Pid), u.Watch("supervisor", procfs.Children(run.Process.Pid)[0])
	host.Suspend(t)
	u.kill(supervisor)
	u.kill(host)
	left, _ := filepath.Glob(filepath.Join(tmp, "contain-*"))
	if len(left) == 0 {
		t.Fatal("it has no temporary directory")
	}
	u.ok("gc")
	for _, dir := range left {
		wantRemoved(t, dir)
	}
}

func TestNoCommandReportsAnEndThatItHasNotSeen(t *testing.T) {
	u, _ := newCgroupUser(t)
	starter := *u
	starter.env = u.env[:1] // gc needs the cgroup parent, and this back end refuses it
	starter.ok(u.fixture("start --name web --backend subreaper", withDaemon)...)
	leader, escapee := u.Await("leader"), u.Await("escapee")
	u.killOwners("web")
	for _, line := range []string{"stop web", "stop web", "stop --kill web", "stop --all", "gc", "start --name web true"} {
		t.Log(line)
		u.want(125, strings.Fields(line), "may still be running", "gc --older-than 0")
		u.want(125, []string{"wait", "web"}, "its end was not seen")
		u.wantState("web", named.Lost)
	}
	wantDead(t, true, leader)
	wantDead(t, false, escapee)

	u.want(125, []string{"gc", "--older-than", "0"}, "may still be running")
	u.ok("start", "--name", "web", "true")
}

// inContainer runs a shell script as the first process of a PID namespace, with contain as $0.
func (u *user) inContainer(script string) string {
	u.t.Helper()
	testbed.NeedMounts(u.t)
	// Births are told apart by clock ticks, so the script begins with a process of a later one.
	const prelude = `mount -t proc proc /proc; born() { cut -d' ' -f22 /proc/$1/stat; }; tick() { t=$(born self); until [ $(born self) -gt $t ]; do :; done; }; tick; `
	cmd := exec.Command("sh", "-ec", prelude+script, testbed.Contain(u.t))
	cmd.Env, cmd.Dir = append(os.Environ(), u.env...), u.Dir
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID, Pdeathsig: syscall.SIGKILL,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	var output []byte
	if err := testbed.Within(u.t, "the container", func() (err error) { output, err = cmd.CombinedOutput(); return err }); err != nil {
		u.t.Fatalf("%v:\n%s", err, output)
	}
	return string(output)
}

func TestStopSucceedsOnceNothingCanBeLeft(t *testing.T) {
	newUser(t).inContainer(`"$0" start --name web --backend subreaper --ready-log up -- sh -c 'setsid -f sh -c "echo \$$ >stray; echo up; exec sleep 100"; exec sleep 100'
		owner() { sed "s/.*\"$1\":{\"pid\":\([0-9]*\).*/\1/" "$CONTAIN_STATE_DIR"/workloads/*.web/record; }
		reach() { while [ -e /proc/$1 ] && ! grep -q "^State:.$2" /proc/$1/status; do :; done; }
		end() { kill -KILL $1; reach $1 Z; }
		kill -STOP $(owner keeper); reach $(owner keeper) T; end $(owner supervisor); end $(owner keeper)
		while "$0" ps | grep -qv -e NAME -e lost; do :; done
		"$0" stop web 2>&1 | grep -E "may still be running.*\b$(cat stray)\b"
		end $(cat stray)
		"$0" stop web`)
}

func TestRestartOfAContainerHasEndedItsWorkloads(t *testing.T) {
	u := newUser(t)
	u.inContainer(`"$0" start --name web --backend subreaper -- sleep 100; tick`)
	if got := u.inContainer(`"$0" stop --all; "$0" stop --all --in-order; "$0" stop web; "$0" gc --cgroup-parent ` + string(testbed.Cgroup(t)) + `; "$0" logs web; "$0" ps --all`); !strings.Contains(got, "ended") {
		t.Errorf("ps: %s", got)
	}
}

func TestRebootHasEndedAWorkloadWhoseRecordItDamaged(t *testing.T) {
	u := newUser(t)
	u.ok(u.fixture("start --name web", "exit 0")...)
	u.ok("wait", "web")
	testbed.Check(t, os.Truncate(u.file("web", "record"), 0))
	u.want(125, []string{"stop", "web"}, "cannot be told")
	testbed.Check(t, os.Chtimes(u.file("web", "lock"), time.Unix(1, 0), time.Unix(1, 0)))
	u.wantState("web", named.Ended)
	u.ok("stop", "web")
	u.ok("stop", "--all", "--in-order")
}
