package jobs

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/ci"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

// hostile are variables with which a job might try to loosen its limits, or lose its record.
var hostile = []string{"CONTAIN_BACKEND=pgroup", "CONTAIN_CGROUP_PARENT=/nowhere", "CONTAIN_GRACE=nonsense", "HOME=/nowhere"}

// An operator has the flags that all the runners of one machine share.
type operator struct{ state, flags string }

func newOperator(t *testing.T) operator {
	state := testbed.Dir(t) + "/ci"
	flags := " --state-dir " + state + " --cgroup-parent " + string(testbed.Cgroup(t)) + " "
	if os.Geteuid() == 0 {
		flags += "--user root "
	}
	return operator{state, flags}
}

// trick is a program's name that would be a command to GitHub's runner, or a line break in one.
const trick = "##[error]%0A\n::"

// A gitHubWorker stands in for Runner.Worker, as GitHub documents it: one process for each
// job, which runs the hooks as steps, and takes variables from the file GITHUB_ENV.
func gitHubWorker(u *user, root, flags, steps string) *exec.Cmd {
	program := root + "/bin/Runner.Worker"
	if _, err := os.Stat(program); err != nil {
		shell, err := os.ReadFile("/bin/bash")
		testbed.Check(u.t, err)
		testbed.Check(u.t, os.MkdirAll(root+"/bin", 0o777))
		testbed.WriteProgram(u.t, program, shell)
	}
	hook := "env " + strings.Join(hostile, " ") + " bash -e -c 'exec contain ci github" + flags + "' || exit 9\n"
	cmd := u.shell("export GITHUB_ENV=$PWD/env GITHUB_STEP_SUMMARY=$PWD/summary\n" + hook + "export $(cat env)\n" + steps + "\n" + hook + "exit")
	cmd.Path = program
	return cmd
}

func TestGitHub(t *testing.T) {
	t.Parallel()
	op, root := newOperator(t), testbed.Dir(t)
	steps := "contain start --name web fixture . publish web hang || exit 8\nln -s $(command -v fixture) " + quoted(trick) +
		"\n./" + quoted(trick) + " . publish leak hang 2>&- &\nfixture . await go"
	var jobs [2]*user
	var workers [2]*exec.Cmd
	var logs [2]strings.Builder
	for i, root := range []string{root, testbed.Dir(t)} {
		jobs[i] = newUser(t)
		workers[i] = gitHubWorker(jobs[i], root, op.flags, steps)
		workers[i].Stderr = &logs[i]
		testbed.Start(t, workers[i])
		jobs[i].Await("web")
		jobs[i].Await("leak")
	}
	jobs[0].Tell("go")
	testbed.Check(t, testbed.Within(t, "the first job", workers[0].Wait))
	jobs[0].AwaitGone()
	log := logs[0].String()
	if !strings.HasPrefix(log, "::warning::contain: the job leaked 4 processes") || !strings.Contains(log, "of CPU") ||
		!strings.Contains(log, `##\x5berror]%250A\n::`) || strings.Contains(log, "##[") || strings.Contains(log, "\n::") {
		t.Errorf("the log is %q", log)
	}
	if summary := testbed.Read(t, jobs[0].Path("summary")); !strings.Contains(summary, "Leaked processes (4)") || !strings.Contains(summary, "| Program |") {
		t.Errorf("the summary is %q", summary)
	}
	if jobs[1].Await("web").Exited() {
		t.Error("the other runner's job was touched")
	}
	workers[1].Process.Kill() // as a cancellation ends
	jobs[1].AwaitGone()

	// The worker and the supervisor die together, and the runner takes its next job.
	crashed, next := newUser(t), newUser(t)
	worker := gitHubWorker(crashed, root, op.flags, "fixture . call [ daemon [ publish leak hang ] ] publish step hang")
	testbed.Start(t, worker)
	leak := crashed.Await("leak")
	crashed.Await("step")
	var owners []*testbed.Process
	for s := range procfs.All() {
		if (s.Name == "contain-super" || s.Name == "contain-keeper") && s.Alive() && holds(s.PID, op.state) {
			owner := testbed.Observe(t).Watch(s.Name, s.PID)
			owner.Suspend(t) // or it would answer the other's death
			owners = append(owners, owner)
		}
	}
	for _, owner := range owners {
		owner.Kill()
		testbed.Await(t, "the death of "+owner.Name, owner.Exited)
	}
	worker.Process.Kill()
	if r := next.finish(gitHubWorker(next, root, op.flags, "true")); r.status != 0 || !leak.Exited() || !strings.Contains(r.errOut, "an earlier job") {
		t.Errorf("the next job: %+v; the leak is dead: %t", r, leak.Exited())
	}
}

func TestGitHubMarksATimeout(t *testing.T) {
	t.Parallel()
	// The limit is on CPU time, which cannot run out before a busy machine has begun the step.
	u := newUser(t)
	r := u.finish(gitHubWorker(u, testbed.Dir(t), newOperator(t).flags+"--cpu-time 1s", "fixture . on TERM [ exit 0 ] spin 100s"))
	if r.status != 9 || !strings.HasPrefix(r.errOut, "::error::contain: the job used up its CPU time") || !strings.Contains(r.errOut, "was running 2 processes") {
		t.Errorf("got %+v", r)
	}
	if summary := testbed.Read(t, u.Path("summary")); !strings.Contains(summary, "used up its CPU time") {
		t.Errorf("the summary is %q", summary)
	}
}

// holds reports whether a process has a file open beneath dir.
func holds(pid int, dir string) bool {
	descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	for _, fd := range descriptors {
		if target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%s", pid, fd.Name())); strings.HasPrefix(target, dir+"/") {
			return true
		}
	}
	return false
}

// A gitLabJob stands in for the custom executor, as GitLab documents it. It reads each program's output to its end.
type gitLabJob struct {
	*user
	operator
}

func newGitLabJob(t *testing.T, op operator, limits string) gitLabJob {
	j := gitLabJob{newUser(t), op}
	testbed.Check(t, os.WriteFile(j.Path("response"), []byte(`{"id":42,"token":"secret"}`), 0o600))
	j.env = append(append(j.env, hostile...), "JOB_RESPONSE_FILE="+j.Path("response"), "BUILD_EXIT_CODE_FILE="+j.Path("code"),
		"BUILD_FAILURE_EXIT_CODE=11", "SYSTEM_FAILURE_EXIT_CODE=12", "CUSTOM_ENV_CI_JOB_ID=1")
	j.must("ci gitlab prepare" + op.flags + limits)
	t.Cleanup(func() { j.contain("ci gitlab cleanup --state-dir " + op.state) })
	return j
}

func (j gitLabJob) stage(name, script string) result { return j.finish(j.stageCommand(name, script)) }

func (j gitLabJob) stageCommand(name, script string) *exec.Cmd {
	path := j.Path(name + ".sh")
	testbed.Check(j.t, os.WriteFile(path, []byte("PATH="+strings.TrimSuffix(testbed.Contain(j.t), "/contain")+":$PATH\n"+script+"\n"), 0o600))
	return j.command("ci", "gitlab", "run", "--state-dir", j.operator.state, path, name)
}

func TestGitLabCancels(t *testing.T) {
	t.Parallel()
	op := newOperator(t)
	for name, sig := range map[string]syscall.Signal{"politely": syscall.SIGTERM, "by force": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			j := newGitLabJob(t, op, "")
			stage := j.stageCommand("step_script", "fixture . call [ daemon [ publish leak hang ] ] publish step hang")
			testbed.Start(t, stage)
			j.Await("leak")
			j.Await("step")
			testbed.Check(t, stage.Process.Signal(sig))
			_ = testbed.Within(t, "the stage", stage.Wait)
			j.must("ci gitlab cleanup --state-dir " + op.state)
			j.AssertGone()
		})
	}
}

func TestGitLabJobEndsWithItsRunner(t *testing.T) {
	t.Parallel()
	j := gitLabJob{newUser(t), newOperator(t)}
	testbed.Check(t, os.WriteFile(j.Path("response"), []byte(`{"id":42}`), 0o600))
	j.env = append(j.env, "JOB_RESPONSE_FILE="+j.Path("response"))
	runner := j.shell("contain ci gitlab prepare" + j.flags + "&& exec fixture . publish runner hang")
	testbed.Start(t, runner)
	t.Cleanup(func() { j.contain("ci gitlab cleanup --state-dir " + j.operator.state) })
	testbed.Await(t, "the job", func() bool { return j.Has("runner.pid") })
	j.stage("step_script", "fixture . daemon [ publish leak hang ] await leak.pid")
	j.Await("leak")
	testbed.Check(t, runner.Process.Kill())
	j.AwaitGone()
}

func TestGitLab(t *testing.T) {
	t.Parallel()
	op := newOperator(t)
	first, second := newGitLabJob(t, op, ""), newGitLabJob(t, op, "")
	for _, j := range []gitLabJob{first, second} {
		if r := j.stage("step_script", "unset CONTAIN_GRACE; fixture . detached [ publish leak hang ]; contain start --name web fixture . publish web hang && echo started; exit 5"); r.status != 11 ||
			r.out != "started" || testbed.Read(t, j.Path("code")) != "5" {
			t.Fatalf("a stage that fails: %+v", r)
		}
		j.Await("leak")
		j.Await("web")
	}
	if r := first.stage("cleanup_file_variables", "true"); r.status != 0 || !strings.Contains(r.errOut, "WARNING: contain: the job leaked 4 processes") || !strings.Contains(r.errOut, "of CPU") {
		t.Errorf("the last stage: %+v", r)
	}
	first.AssertGone()
	if r := first.contain("ci gitlab cleanup --state-dir " + op.state); r != (result{}) || second.Await("leak").Exited() {
		t.Errorf("cleanup: %+v, or the other job was touched", r)
	}

	// The runner forgets a job without cleaning up, and takes another, which is over the operator's limit.
	testbed.Check(t, os.Remove(second.Path("response")))
	third := newGitLabJob(t, op, "--cpu-time 200ms")
	second.AssertGone()
	if r := third.stage("step_script", "fixture . spin 100s"); r.status != 11 || !strings.Contains(r.errOut, "ERROR: contain: the job used up its CPU time") {
		t.Errorf("a job over its limit: %+v", r)
	}
	if r := third.stage("after_script", "touch ran"); r.status != 0 || !third.Has("ran") {
		t.Errorf("after_script: %+v", r)
	}
	if r := third.stage("step_release", "touch released"); r.status != 11 || third.Has("released") || !strings.Contains(r.errOut, "used up its CPU time") {
		t.Errorf("another step: %+v", r)
	}
	if r := second.stage("step_script", "true"); r.status != 12 {
		t.Errorf("a stage with no job: %+v", r)
	}
}

func TestGitLabEndsAnIdleStage(t *testing.T) {
	t.Parallel()
	j := newGitLabJob(t, newOperator(t), "--idle-timeout 2")
	stage := j.stageCommand("step_script", "fixture . daemon [ publish leak hang ] publish step hang")
	if r := j.finish(stage); r.status != 11 || testbed.Read(t, j.Path("code")) != "124" || !strings.Contains(r.errOut, "ERROR: contain: the job was ended for being idle") {
		t.Errorf("a silent stage: %+v", r)
	}
	if r := j.stage("after_script", "touch ran"); r.status != 0 || !j.Has("ran") {
		t.Errorf("a stage after that: %+v", r)
	}
}

func TestCIRefusesWhatItCannotHonour(t *testing.T) {
	t.Parallel()
	u, flags := newUser(t), newOperator(t).flags
	for _, setting := range []string{"--env A=b", "--env-file /dev/null", "--unset-env A", "--clear-env", "--chdir /"} {
		u.refused("cannot be given other variables or another directory", "ci github"+flags+setting)
	}
	for _, call := range []string{"config --state-dir x", "run --memory 1G script stage", "run --idle-timeout 3 script stage", "cleanup --grace 1", "cleanup --user root"} {
		u.refused("give it to ci gitlab prepare", "ci gitlab "+call)
	}
}

func TestCIJobFromGo(t *testing.T) {
	t.Parallel()
	u, ctx := newUser(t), testbed.Context(t)
	job, err := ci.Begin(&contain.Cmd{Dir: u.Dir, Variables: contain.Variables{Set: []string{"STAGE=test"}}})
	testbed.Check(t, err)
	t.Cleanup(func() { job.End(context.Background()) })
	argv := u.Argv("daemon [ publish leak hang ] await leak.pid")
	testbed.Check(t, job.Command(ctx, argv[0], argv[1:]...).Run())
	leak := u.Await("leak")
	out, err := job.Command(ctx, "sh", "-c", "echo $STAGE $CONTAIN_STATE_DIR").Output()
	if stage, state, _ := strings.Cut(strings.TrimSpace(string(out)), " "); err != nil || stage != "test" || state == "" || state == os.Getenv("CONTAIN_STATE_DIR") || leak.Exited() {
		t.Errorf("the second step printed %q (%v); the first one's daemon has exited: %t", out, err, leak.Exited())
	}
	summary, err := job.End(ctx)
	testbed.Check(t, err)
	u.AssertGone()
	if first := summary.Lines[0]; first.Severity != ci.Warning || !strings.Contains(first.Text, "leaked 1 process") || !strings.Contains(string(summary.Markdown("Tests")), "Tests") {
		t.Errorf("the summary is %v\n%s", summary.Lines, summary.Markdown("Tests"))
	}
}
