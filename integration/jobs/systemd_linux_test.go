package jobs

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// hog touches 200 MiB.
const hog = "dd if=/dev/zero of=/dev/null bs=200M count=1 status=none"

func TestScopeHoldsAJob(t *testing.T) {
	testbed.NeedVM(t, "needs systemd, and cgroup controllers")
	u := newUser(t)
	u.must("start --name job --empty --backend systemd --memory 150M --grace 1")
	u.must("exec --leftovers keep job", u.Argv("daemon [ publish bystander hang ] await bystander.pid")...)
	bystander := u.Await("bystander")

	step := testbed.Observe(t)
	cmd := u.command(append([]string{"exec", "job"}, step.Argv("call [ daemon [ ignore TERM publish escapee hang ] ] await go exit 7")...)...)
	testbed.Start(t, cmd)
	step.Await("escapee")
	step.Tell("go")
	_ = testbed.Within(t, "exec", cmd.Wait)
	step.AssertGone()
	if status := testbed.Status(cmd.ProcessState); status != 7 {
		t.Errorf("a step that leaks exited with %d", status)
	}
	if r := u.contain("exec --memory 30M job " + hog); r.status != 137 || bystander.Exited() {
		t.Errorf("a step over its own limit: %+v; the bystander is dead: %t", r, bystander.Exited())
	}
	if r := u.contain("exec job " + hog); r.status != 137 || bystander.Exited() {
		t.Errorf("a step over the job's limit: %+v; the bystander is dead: %t", r, bystander.Exited())
	}
	u.must("stop job")
	u.AssertGone()

	u.must("start --name own --backend systemd --memory 150M sh -c", "until test -e swell; do sleep 0.05; done; "+hog+"; sleep 100")
	u.must("exec own touch swell")
	if r := u.contain("wait own"); r.status != 137 {
		t.Errorf("a job whose own process is over its limit: %+v", r)
	}
}

func TestScopeLimitEndsOneCommand(t *testing.T) {
	testbed.NeedVM(t, "needs systemd, and cgroup controllers")
	testLimitEndsOneCommand(t, "--backend systemd")
}

func TestSampledLimitEndsOneCommand(t *testing.T) {
	t.Parallel()
	testLimitEndsOneCommand(t, "--backend subreaper --sampled-limits")
}

func testLimitEndsOneCommand(t *testing.T, backend string) {
	for name, flags := range map[string]string{"plain": " ", "sandbox": sandbox(t)} {
		t.Run(name, func(t *testing.T) {
			u, outside := newUser(t), testbed.Dir(t)
			u.must("start --name job --empty --memory 100M --pids 80 " + backend + flags)
			bystander := u.command("exec", "job", "sh", "-c", "mkfifo done; touch waiting; read line <done; exit 7")
			testbed.Start(t, bystander)
			testbed.Await(t, "the bystander", func() bool { return u.Has("waiting") })
			for script, want := range map[string]report.Reason{
				"exec " + swell:                                  report.OOM,
				"sleep 100 & " + swell + "; exit $?":             report.OOM,
				"for i in $(seq 100); do sleep 100 & done; wait": report.PIDs,
			} {
				r := u.contain("exec --report "+outside+"/report job sh -c", script)
				if got := testbed.ReadReport(t, outside+"/report").Reason; r.status != 137 || got != want || !strings.Contains(r.errOut, "limit of the job") {
					t.Errorf("%s: ended for %s: %+v", script, got, r)
				}
			}
			if r := u.contain("exec job sh -c", "echo >done; exit 3"); r != (result{status: 3}) {
				t.Errorf("the next command: %+v", r)
			}
			if _ = testbed.Within(t, "the bystander", bystander.Wait); testbed.Status(bystander.ProcessState) != 7 {
				t.Errorf("the bystander ended with %v", bystander.ProcessState)
			}
			u.must("stop job")
			u.must("wait job")
		})
	}
}

// In a login session the process is in a cgroup of root's, from which only systemd can take it.
func TestScopeAdopts(t *testing.T) {
	testbed.NeedVM(t, "needs systemd, and cgroup controllers")
	u := newUser(t)
	u.Play("publish adopted await go call [ daemon [ publish escapee hang ] ] await exit")
	adopted := u.Await("adopted").PID
	u.must("start --name job --backend systemd --memory 150M --adopt " + strconv.Itoa(adopted))
	u.Tell("go")
	escapee := u.Await("escapee")
	if tree := u.must("tree job"); !strings.Contains(tree, strconv.Itoa(escapee.PID)) {
		t.Errorf("the tree lacks the escapee:\n%s", tree)
	}
	u.refused("belongs to another workload", "start --name thief --backend systemd --adopt "+strconv.Itoa(adopted))
	u.must("exec job true")
	u.Tell("exit")
	u.must("wait job")
	if !escapee.Exited() {
		t.Error("the escapee outlived the adopted process")
	}
}

// An operator's runner is a service with a cgroup of its own.
func TestServiceLimitsAGitHubJob(t *testing.T) {
	testbed.NeedVM(t, "needs systemd, and cgroup controllers")
	u := newUser(t)
	worker := gitHubWorker(u, testbed.Dir(t), " --memory 150M --state-dir "+testbed.Dir(t)+"/ci",
		"fixture . call [ daemon [ publish leak hang ] ] await go; "+hog+"; touch evidence")
	runner := u.shell(`systemd-run $([ $UID = 0 ] || echo --user) --scope --quiet --collect --property Delegate=yes -- sh -c '"$@"; exit' listener "$@"`)
	runner.Args = append(append(runner.Args, "bash", worker.Path), worker.Args[1:]...)
	var log strings.Builder
	runner.Stderr = &log
	testbed.Start(t, runner)
	defer func() { t.Log(&log) }()
	u.Await("leak")
	u.Tell("go")
	_ = testbed.Within(t, "the runner", runner.Wait)
	u.AwaitGone()
	if status := testbed.Status(runner.ProcessState); status != 9 || !u.Has("evidence") || !strings.Contains(log.String(), "ran out of memory") {
		t.Errorf("the worker of a job over its limit exited with %d", status)
	}
}

// Beneath a service, pam_systemd moves su into a session of its own.
func TestLoginDoesNotLeaveAJob(t *testing.T) {
	testbed.NeedVM(t, "needs systemd, and sudo with no password")
	for _, runner := range []string{"", "gitlab"} {
		t.Run(runner, func(t *testing.T) {
			u, op := newUser(t), newOperator(t)
			fixture := testbed.Fixture(t) + " . "
			script := "sudo su nobody -s /bin/sh -c 'setsid -f " + fixture + "publish login await release >/dev/null 2>&1'; " + fixture + "await go"
			job := u.command(append(strings.Fields("ci"+op.flags+"--grace 0 -- sh -c"), script)...)
			if runner == "gitlab" {
				j := newGitLabJob(t, op, "--grace 0")
				u, job = j.user, j.stageCommand("step_script", script)
			}
			var log strings.Builder
			job.Stderr = &log
			testbed.Start(t, job)
			login := u.Await("login")
			defer u.Tell("release")
			root := os.Geteuid() == 0
			testbed.Await(t, "the process to be in the job if root can take it back, and otherwise in a session", func() bool {
				group, _ := cgroup.Of(login.PID)
				return strings.Contains(string(group), "/session-") != root
			})
			u.Tell("go")
			err := testbed.Within(t, "the job", job.Wait)
			if !root && (err == nil || !strings.Contains(log.String(), "fixture (pid "+strconv.Itoa(login.PID))) {
				t.Errorf("the job ended with %v, and the log:\n%s", err, &log)
			} else if root {
				testbed.Check(t, err)
				if runner == "gitlab" {
					u.must("ci gitlab cleanup --state-dir " + op.state)
				}
				u.AssertGone()
			}
		})
	}
}
