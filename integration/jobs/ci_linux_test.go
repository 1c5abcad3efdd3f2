package jobs

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

var buildkiteAgent = flag.String("buildkite-agent", "", "the path of Buildkite's agent, for make test-runners")

// hostile are variables with which a job might try to loosen its limits, or lose its record.
var hostile = []string{"CONTAIN_BACKEND=pgroup", "CONTAIN_CGROUP_PARENT=/nowhere", "CONTAIN_GRACE=nonsense", "HOME=/nowhere"}

// An operator has the flags that all the runners of one machine share.
type operator struct{ state, flags string }

func newOperator(t *testing.T) operator {
	state := testbed.Dir(t) + "/ci"
	return operator{state, " --state-dir " + state + " --cgroup-parent " + string(testbed.Cgroup(t)) + " "}
}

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
	const steps = "contain start --name web fixture . publish web hang || exit 8\nfixture . call [ daemon [ publish leak hang ] ] await go"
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
	if log := logs[0].String(); !strings.Contains(log, "the job leaked 3 processes") || !strings.Contains(log, "of CPU") {
		t.Errorf("the log is %q", log)
	}
	if summary := testbed.Read(t, jobs[0].Path("summary")); !strings.Contains(summary, "fixture") {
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
	for s := range procfs.All() {
		if s.Name == "contain-super" && s.Alive() && holds(s.PID, op.state) {
			testbed.Observe(t).Watch("supervisor", s.PID).Kill()
			testbed.Await(t, "the supervisor to die", func() bool { return !holds(s.PID, op.state) })
		}
	}
	worker.Process.Kill()
	if r := next.finish(gitHubWorker(next, root, op.flags, "true")); r.status != 0 || !leak.Exited() || !strings.Contains(r.errOut, "an earlier job") {
		t.Errorf("the next job: %+v; the leak is dead: %t", r, leak.Exited())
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
	return j
}

func (j gitLabJob) stage(name, script string) result {
	path := j.Path(name + ".sh")
	testbed.Check(j.t, os.WriteFile(path, []byte("PATH="+strings.TrimSuffix(testbed.Contain(j.t), "/contain")+":$PATH\n"+script+"\n"), 0o600))
	return j.contain("ci gitlab run --state-dir "+j.operator.state, path, name)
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
	if r := first.stage("cleanup_file_variables", "true"); r.status != 0 || !strings.Contains(r.errOut, "the job leaked 3 processes") || !strings.Contains(r.errOut, "of CPU") {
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
	if r := third.stage("step_script", "fixture . spin 100s"); r.status != 11 || !strings.Contains(r.errOut, "cpu_time") {
		t.Errorf("a job over its limit: %+v", r)
	}
	if r := second.stage("step_script", "true"); r.status != 12 {
		t.Errorf("a stage with no job: %+v", r)
	}
}

func TestBuildkiteStandIn(t *testing.T) {
	t.Parallel()
	testBuildkite(t, func(_ *user, script string) []string { return []string{"/bin/sh", "-c", script} }, nil)
}

func TestBuildkiteAgent(t *testing.T) {
	if *buildkiteAgent == "" {
		t.Skip("make test-runners runs this")
	}
	testbed.NeedRoot(t)
	testBuildkite(t, func(u *user, script string) []string {
		u.env = append(u.env, "BUILDKITE_BUILD_CHECKOUT_PATH="+u.Dir)
		return append(strings.Fields(*buildkiteAgent+" bootstrap --phases command --no-job-api --job j --repository . --commit HEAD --branch main --agent a "+
			"--organization o --pipeline p --pipeline-provider none --build-path "+u.Dir+" --command"), script)
	}, &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWNET})
}

// testBuildkite starts the bootstrap as the agent does, and signals its group as the agent does.
func testBuildkite(t *testing.T, bootstrap func(u *user, script string) []string, sys *syscall.SysProcAttr) {
	op := newOperator(t)
	if sys == nil {
		sys = &syscall.SysProcAttr{Setsid: true}
	}
	for name, sig := range map[string]syscall.Signal{"exit": 0, "cancel": syscall.SIGTERM, "kill": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			argv := bootstrap(u, "fixture "+u.Dir+" call [ daemon [ ignore TERM publish leak hang ] ] publish step await exit exit 3")
			u.env = append(append(u.env, hostile...), "BUILDKITE_SIGNAL_GRACE_PERIOD_SECONDS=1")
			cmd := u.command(append(strings.Fields("ci buildkite"+op.flags+"--"), argv...)...)
			var log strings.Builder
			cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &log, &log, sys
			testbed.Start(t, cmd)
			u.Await("leak")
			if u.Await("step"); sig == 0 {
				u.Tell("exit")
			} else {
				testbed.Check(t, syscall.Kill(-cmd.Process.Pid, sig)) // our unreaped child leads it
			}
			_ = testbed.Within(t, "the job", cmd.Wait)
			if sig == syscall.SIGKILL {
				u.AwaitGone()
				return
			}
			u.AssertGone()
			if status := testbed.Status(cmd.ProcessState); !strings.Contains(log.String(), "the job leaked") || !strings.Contains(log.String(), "of CPU") || status == 0 || (sig == 0 && status != 3) {
				t.Errorf("status %d, and the log:\n%s", status, &log)
			}
		})
	}
}
