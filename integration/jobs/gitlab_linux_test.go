package jobs

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

var gitLabRunner = flag.String("gitlab-runner", "", "the path of GitLab's runner, for make test-runners")

// customExecutor is the set-up of docs/ci.md, with or without its config_exec.
func customExecutor(t *testing.T, config bool, flags string) string {
	op := newOperator(t)
	programs := map[string]string{"prepare": strings.Replace(op.flags, "--user root", flags, 1), "run": "--state-dir " + op.state, "cleanup": "--state-dir " + op.state}
	if config {
		programs["config"] = ""
	}
	text := "executor = \"custom\"\n[runners.custom]\n"
	for name, flags := range programs {
		args, err := json.Marshal(strings.Fields("ci gitlab " + name + " " + flags))
		testbed.Check(t, err)
		text += fmt.Sprintf("%s_exec = %q\n%[1]s_args = %[3]s\n", name, testbed.Contain(t), args)
	}
	return text
}

func TestGitLabRunner(t *testing.T) {
	if *gitLabRunner == "" {
		t.Skip("make test-runners GITLAB_RUNNER=PATH runs this")
	}
	if !inOwnNamespaces(t) {
		return
	}
	b := addBuilder(t)
	installRunners(t)
	for name, c := range map[string]struct {
		executor  string
		checkouts [2]string // beneath builds_dir
	}{
		"shell executor": {`executor = "shell"`, [2]string{"runner00/0/", "runner00/1/"}},
		"contain":        {customExecutor(t, true, "--user builder"), [2]string{"runner00/0/", "runner00/1/"}},
		"no config_exec": {executor: customExecutor(t, false, "--user builder")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, fixture := newUser(t), testbed.Fixture(t)+" "
			gitLab, job := newGitLab(u), pipeline{script: fixture + u.Dir + " daemon [ publish leak$ID hang ] publish job$ID await go >&- 2>&-; rm $(mktemp); " +
				testbed.Contain(t) + " ps; echo is $(" + whoAmI + ") on $(cat version) in $PWD."}
			gitLab.startGitLabRunner(c.executor)
			gitLab.submit(job)
			u.Await("job1")
			u.Await("leak1")
			gitLab.submit(job)
			if c.checkouts[0] != c.checkouts[1] {
				u.Await("job2")
			} else {
				testbed.Await(t, "the second job to wait", func() bool {
					log := gitLab.job(2).log
					return strings.Contains(log, "WARNING: contain: waiting for the job gitlab-1-") && strings.Contains(log, "config_exec")
				})
			}
			u.Tell("go")
			for i, checkout := range c.checkouts {
				end := gitLab.await(i + 1)
				log, state := end.log, end.status
				if want := fmt.Sprintf("is %s on %d in %s.", b.identity(), i+1, u.Path("builds/"+checkout+"group/project")); state != "success" || !strings.Contains(log, want) {
					t.Errorf("job %d ended in %s, and its log should have %q", i+1, state, want)
				}
				if name != "shell executor" && !strings.Contains(log, "the job leaked 1 process: fixture") {
					t.Errorf("the log of job %d has no account", i+1)
				}
			}
			if name != "shell executor" {
				u.AssertGone()
			}
		})
	}
	for flags, want := range map[string]string{"": "failed", "--user root": "success"} {
		t.Run("as root with "+strconv.Quote(flags), func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			gitLab := newGitLab(u)
			gitLab.startGitLabRunner(customExecutor(t, true, flags))
			gitLab.submit(pipeline{script: "id -u >" + u.Path("ran")})
			if end := gitLab.await(1); !strings.HasPrefix(end.status, want) || u.Has("ran") != (want == "success") || strings.Contains(end.log, "would run as root") != (want == "failed") {
				t.Errorf("the job ended in %s, and ran: %t", end.status, u.Has("ran"))
			}
		})
	}
}

func TestGitLabJobsTakeTurnsInOneCheckout(t *testing.T) {
	t.Parallel()
	op := newOperator(t)
	prepare := func(checkout string) (gitLabJob, *exec.Cmd) {
		j := gitLabJob{newUser(t), op}
		testbed.Check(t, os.WriteFile(j.Path("response"), []byte(`{"id":42}`), 0o600))
		j.env = append(j.env, "JOB_RESPONSE_FILE="+j.Path("response"), "CUSTOM_ENV_CI_PROJECT_DIR="+checkout)
		t.Cleanup(func() { j.contain("ci gitlab cleanup --state-dir " + op.state) })
		cmd := j.shell("exec contain ci gitlab prepare" + op.flags + "2>log")
		testbed.Start(t, cmd)
		return j, cmd
	}
	first, cmd := prepare("/builds/a")
	testbed.Check(t, testbed.Within(t, "the first job", cmd.Wait))
	second, waiting := prepare("/builds/a")
	testbed.Await(t, "the second job to wait", func() bool {
		return second.Has("log") && strings.Contains(testbed.Read(t, second.Path("log")), "config_exec")
	})
	_, cmd = prepare("/builds/b")
	testbed.Check(t, testbed.Within(t, "a job in another checkout", cmd.Wait))
	if r := second.stage("step_script", "true"); r.status == 0 {
		t.Error("the second job has begun")
	}
	first.must("ci gitlab cleanup --state-dir " + op.state)
	testbed.Check(t, testbed.Within(t, "the second job", waiting.Wait))
	if config := first.must("ci gitlab config"); !json.Valid([]byte(config)) || !strings.Contains(config, `"builds_dir_is_shared":true`) {
		t.Errorf("the configuration is %s", config)
	}
}
