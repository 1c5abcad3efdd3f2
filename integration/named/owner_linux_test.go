package named_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// newCgroupUser confines a user's workloads, and so their gc, to one cgroup.
func newCgroupUser(t *testing.T) (*user, cgroup.Group) {
	group := testbed.Cgroup(t)
	u := newUser(t)
	u.env = append(u.env, "CONTAIN_CGROUP_PARENT="+string(group))
	return u, group
}

// supervisorOf returns the supervisor of a leader.
func (u *user) supervisorOf(leader *testbed.Process) *testbed.Process {
	u.t.Helper()
	return testbed.Observe(u.t).Supervisor(leader.PID)
}

func (u *user) kill(process *testbed.Process) {
	process.Kill()
	testbed.Await(u.t, "the death of the "+process.Name, process.Exited)
}

// wantDead allows zombies: with no supervisor, reaping is up to init.
func wantDead(t *testing.T, want bool, processes ...*testbed.Process) {
	t.Helper()
	for _, process := range processes {
		if want {
			testbed.Await(t, "the death of "+process.Name, process.Exited)
		} else if process.Exited() {
			t.Errorf("%s was killed", process.Name)
		}
	}
}

func wantChildren(t *testing.T, group cgroup.Group, want int) {
	t.Helper()
	if children, err := group.Children(); err != nil || len(children) != want {
		t.Fatalf("cgroups %v, %v; want %d", children, err, want)
	}
}

func TestPause(t *testing.T) {
	u, group := newCgroupUser(t)
	u.ok(u.fixture("start --name a --grace 60", "on TERM [ touch graceful exit 0 ] publish leader await go touch moved hang")...)
	u.Await("leader")
	u.ok("pause", "a")
	children, _ := group.Children()
	if events, err := children[0].Counters("cgroup.events"); err != nil || events["frozen"] != 1 {
		t.Fatalf("%v, %v", events, err)
	}
	u.Tell("go")
	u.wantState("a", named.Paused)
	if u.Has("moved") {
		t.Error("it ran while paused")
	}
	u.ok("resume", "a")
	testbed.Await(t, "progress", func() bool { return u.Has("moved") })
	u.ok("pause", "a")
	u.ok("stop", "a")
	u.AssertGone()
	if !u.Has("graceful") {
		t.Error("it did not get its stop signal")
	}
	wantChildren(t, group, 0)
	u.want(125, []string{"pause", "a"}, "not running")

	u.ok(u.fixture("start --name b --backend subreaper", "hang")...)
	u.want(125, []string{"pause", "b"}, "no cgroup")
}

func TestHostCompletesTheRecordOfALostSupervisor(t *testing.T) {
	u := newUser(t)
	_, done := u.begin(u.fixture("run --name build", "publish leader hang")...)
	leader := u.Await("leader")
	u.wantState("build", named.Running)
	u.kill(u.supervisorOf(leader))
	u.check(testbed.Receive(t, "the run", done), 125)
	u.wantEnding("build", 125, report.SupervisorLost)
}

func TestGCTakesOnlyWhatIsOursAndOwnerless(t *testing.T) {
	u, group := newCgroupUser(t)
	abandon := func(name string, supervisorToo bool) *testbed.Process {
		host := u.command(u.fixture("run", "publish "+name+" hang")...)
		if err := host.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { host.Process.Kill(); host.Wait() })
		leader := u.Await(name)
		host.Process.Signal(syscall.SIGSTOP) // or it would clean up
		testbed.Await(t, "the host to stop", func() bool {
			stat, _ := procfs.ReadStat(host.Process.Pid)
			return stat.State == 'T'
		})
		u.kill(u.supervisorOf(leader))
		if supervisorToo {
			host.Process.Kill()
			host.Wait()
		}
		return leader
	}
	ownerless, hosted := abandon("ownerless", true), abandon("hosted", false)
	u.ok(u.fixture("start --name live", "publish live hang")...)

	lookalike := group.Child("contain-0123456789abcdef")
	lookalike.Create()
	stranger := exec.Command(testbed.Fixture(t), u.Dir, "publish", "stranger", "hang")
	stranger.Start()
	defer stranger.Wait()
	defer stranger.Process.Kill()
	if err := lookalike.Add(u.Await("stranger").PID); err != nil {
		t.Fatal(err)
	}
	spared := []*testbed.Process{hosted, u.Await("live"), u.Await("stranger")}

	if done := u.ok("gc"); strings.Count(done, "\n") != 1 || !strings.HasPrefix(done, "ended 1 process in ") {
		t.Errorf("gc: %q", done)
	}
	wantChildren(t, group, 3)
	wantDead(t, true, ownerless)
	wantDead(t, false, spared...)
}

func TestGCBesideStartingWorkloads(t *testing.T) {
	u, group := newCgroupUser(t)
	t.Setenv("CONTAIN_STATE_DIR", u.state)
	over, killed := make(chan struct{}), make(chan []named.Garbage)
	go func() {
		var all []named.Garbage
		for {
			select {
			case <-over:
				killed <- all
				return
			default:
			}
			garbage, err := named.Collect(t.Context(), named.CollectOptions{OlderThan: 1 << 60, CgroupParent: string(group)})
			if err != nil {
				t.Error(err)
			}
			all = append(all, garbage...)
		}
	}()
	defer func() {
		close(over)
		if len(<-killed) > 0 {
			t.Error("gc collected a workload that had an owner")
		}
	}()
	rounds := 25
	if testbed.Current() == testbed.VM {
		rounds = 2
	}
	for i := range rounds {
		name := "w" + strconv.Itoa(i)
		u.ok(u.fixture("start --name "+name, "exit 7")...)
		u.wantEnding(name, 7, report.Exit)
	}
}

func TestGCRemovesOldRecords(t *testing.T) {
	u, _ := newCgroupUser(t)
	for _, name := range []string{"damaged", "newer", "recent"} {
		u.ok(u.fixture("start --name "+name, "exit 0")...)
		u.ok("wait", name)
	}
	os.WriteFile(u.file("damaged", "record"), nil, 0o600)
	os.WriteFile(u.file("newer", "record"), []byte(`{"version":2}`), 0o600)
	for _, step := range [][2]string{
		{"gc", "removed the record of damaged\n"},
		{"gc --older-than 0 --dry-run", "would remove the record of recent\n"},
		{"gc --older-than 0", "removed the record of recent\n"},
		{"gc --older-than 0", ""},
	} {
		if got := u.ok(strings.Fields(step[0])...); got != step[1] {
			t.Errorf("%s: got %q, want %q", step[0], got, step[1])
		}
	}
}

// A record that has outlived its workload may name a stranger's PID and cgroup.
func TestStaleRecordReachesNoStranger(t *testing.T) {
	u, group := newCgroupUser(t)
	u.ok(u.fixture("start --name other", "publish stranger hang")...)
	stranger := u.Await("stranger")
	live, _ := os.ReadFile(u.file("other", "record"))
	unmarked := group.Child("contain-0123456789abcdef")
	unmarked.Create()
	for _, test := range []struct {
		record string
		state  named.State
		status int
	}{
		{regexp.MustCompile(`"boot":"[^"]+"`).ReplaceAllString(string(live), `"boot":"an earlier one"`), named.Ended, 0},
		{regexp.MustCompile(`"cgroup":"[^"]+"`).ReplaceAllString(string(live), `"cgroup":"`+string(unmarked)+`"`), named.Lost, 125},
		{regexp.MustCompile(`"backend":.*`).ReplaceAllString(string(live), `"backend":"subreaper","birth":1,"pid":`+strconv.Itoa(stranger.PID)+`}`), named.Lost, 125},
	} {
		u.ok(u.fixture("start --name old", "exit 0")...)
		u.ok("wait", "old")
		os.WriteFile(u.file("old", "record"), []byte(test.record), 0o600)
		if w := u.inspect("old"); w.State != test.state || w.PID != nil || len(w.Processes) > 0 {
			t.Errorf("%+v", w)
		}
		u.want(test.status, []string{"stop", "old"})
		wantDead(t, false, stranger)
		wantChildren(t, group, 2)
		os.RemoveAll(u.file("old", ""))
	}
}

func TestAnotherUserIsShutOut(t *testing.T) {
	if os.Geteuid() != 0 {
		testbed.SkipFor(t, testbed.VM, "needs root, to be two users")
	}
	owner := newUser(t)
	owner.as = testbed.Unprivileged
	owner.ok(owner.fixture("start --name web", "publish leader hang")...)
	leader := owner.Await("leader")

	other := *owner
	other.as = func(cmd *exec.Cmd) *exec.Cmd {
		cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: testbed.Nobody - 1, Gid: testbed.Nobody}}
		return cmd
	}
	for _, line := range []string{"ps", "logs web", "stop web", "start --name x true"} {
		other.want(125, strings.Fields(line), "belongs to another user")
	}
	if info, err := os.Stat(filepath.Dir(filepath.Dir(owner.file("web", "control")))); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("%v, %v", info, err)
	}
	wantDead(t, false, leader)
	owner.ok("stop", "web")
	owner.AssertGone()
}

func TestSymlinkedStateDirIsRefused(t *testing.T) {
	u := newUser(t)
	os.Symlink(t.TempDir(), u.state)
	u.env = []string{"CONTAIN_STATE_DIR=" + u.state + "/"}
	u.want(125, u.fixture("start --name web", "touch ran"), "symbolic link")
	u.want(125, []string{"ps"}, "symbolic link")
}

func TestStartHoldsNoInheritedDescriptor(t *testing.T) {
	u := newUser(t)
	ours, theirs, _ := os.Pipe()
	defer ours.Close()
	start := u.command(u.fixture("start --name web", "publish leader hang")...)
	start.ExtraFiles = []*os.File{theirs, nil, theirs}
	if err := start.Run(); err != nil {
		t.Fatal(err)
	}
	theirs.Close()
	leader := u.Await("leader")
	testbed.Within(t, "the end of the pipe", func() error { _, err := ours.Read(make([]byte, 1)); return err })
	if session, _ := unix.Getsid(leader.PID); session != leader.PID {
		t.Errorf("the leader is in session %d", session)
	}
}

func TestFullDisk(t *testing.T) {
	u := newUser(t)
	os.Mkdir(u.state, 0o700)
	script := `mount -t tmpfs -o size=256k,mode=700 none "$CONTAIN_STATE_DIR" || exit 77
		"$0" start --name a -- "$@" && "$0" wait a; echo "status $?"; "$0" wait a; echo "again $?"; "$0" ps -a`
	// A log would not fill the disk by itself, and an empty one has nothing to drop.
	// The record's draft gives up its room just after the launch.
	const workload = `while ls "$CONTAIN_STATE_DIR"/workloads/*/record.next >/dev/null 2>&1; do :; done; head -c 1M /dev/zero >"$CONTAIN_STATE_DIR/filler" 2>&-; exec "$0" "$1" flood 4000000 exit 7`
	cmd := exec.Command("sh", "-c", script, testbed.Contain(t), "sh", "-c", workload, testbed.Fixture(t), u.Dir)
	cmd.Env = append(os.Environ(), u.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	var output []byte
	err := testbed.Within(t, "the flood", func() (err error) { output, err = cmd.CombinedOutput(); return err })
	if cmd.ProcessState == nil || cmd.ProcessState.ExitCode() == 77 {
		testbed.SkipFor(t, testbed.VM, "needs a user namespace in which to mount a small disk")
	}
	if text := string(output); err != nil || !strings.Contains(text, "status 7\nagain 7\n") || !strings.Contains(text, "the disk had no room") {
		t.Errorf("%v:\n%s", err, text)
	}
}

func TestInAScope(t *testing.T) {
	testbed.NeedVM(t, "needs a systemd of its own") // elsewhere, gc would range over a hierarchy that is not the test's
	u := newUser(t)
	u.ok(u.fixture("start --name web --backend systemd --memory 256M", withEscapee)...)
	u.Await("leader")
	u.Await("escapee")
	u.ok("pause", "web")
	if w := u.inspect("web"); w.State != named.Paused || w.Backend != report.Systemd || *w.Memory == 0 {
		t.Errorf("%+v", w)
	}
	u.ok("stop", "web")
	u.AssertGone()

	u.ok(u.fixture("start --name web --backend systemd", "publish lost hang")...)
	lost := u.Await("lost")
	u.killOwners("web")
	if done := u.ok("gc"); !strings.HasPrefix(done, "ended web: 1 process") {
		t.Errorf("gc: %q", done)
	}
	wantDead(t, true, lost)
	testbed.Await(t, "the scopes to go", func() bool {
		list := exec.Command("systemctl", "--user", "list-units", "--all", "--no-legend", "contain-*")
		units, err := list.Output()
		return err == nil && len(units) == 0
	})
}
