package jobs

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

var gitLabRunner = flag.String("gitlab-runner", "", "the path of GitLab's runner, for make test-runners")

// A coordinator plays GitLab for its real runner. It has one project, and a job for each commit.
// Each job has a file variable, without which older runners skip the last stage.
type coordinator struct {
	*httptest.Server
	commits []string
	queue   chan int

	mu     sync.Mutex
	logs   map[string]string // by the job's ID
	states map[string]string
}

// newCoordinator serves a project whose file "version" holds the ID of the job for that commit.
func newCoordinator(u *user, script string) *coordinator {
	made := u.finish(u.shell(`set -e; git init -q -b main project; cd project
		for n in 1 2; do echo $n >version; git add .; git -c user.name=a -c user.email=a@example.com commit -qm $n; git rev-parse HEAD; done
		git update-server-info`))
	if made.status != 0 {
		u.t.Fatalf("making the project: %+v", made)
	}
	c := &coordinator{commits: strings.Fields(made.out), queue: make(chan int, 2), logs: map[string]string{}, states: map[string]string{}}
	mux := http.NewServeMux()
	mux.Handle("/group/project.git/", http.StripPrefix("/group/project.git/", http.FileServer(http.Dir(u.Path("project/.git")))))
	mux.HandleFunc("POST /api/v4/jobs/request", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // or its end would go unnoticed
		select {
		case id := <-c.queue:
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusCreated)
			fmt.Fprintf(w, `{"id":%d, "token":"made-up", "allow_git_fetch":true, "runner_info":{"timeout":100},
				"job_info":{"name":"test", "project_id":1, "project_name":"project"},
				"git_info":{"repo_url":%q, "ref":"main", "ref_type":"branch", "sha":%q, "refspecs":["+refs/heads/*:refs/remotes/origin/*"]},
				"variables":[{"key":"ID", "value":"%[1]d", "public":true}, {"key":"FILE", "value":"text", "file":true}],
				"steps":[{"name":"script", "script":[%[4]q], "timeout":100, "when":"on_success"}]}`, id, c.URL+"/group/project.git", c.commits[id-1], script)
		case <-r.Context().Done():
		}
	})
	mux.HandleFunc("PATCH /api/v4/jobs/{id}/trace", func(w http.ResponseWriter, r *http.Request) {
		text, _ := io.ReadAll(r.Body)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.logs[r.PathValue("id")] += string(text)
		w.Header().Set("X-GitLab-Trace-Update-Interval", "1")
		w.WriteHeader(http.StatusAccepted)
	})
	mux.HandleFunc("PUT /api/v4/jobs/{id}", func(_ http.ResponseWriter, r *http.Request) {
		var update struct{ State string }
		if json.NewDecoder(r.Body).Decode(&update) == nil && update.State != "running" {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.states[r.PathValue("id")] = update.State
		}
	})
	c.Server = httptest.NewServer(mux)
	u.t.Cleanup(c.Close)
	return c
}

// job returns a job's log so far, and its state if it has finished.
func (c *coordinator) job(id int) (log, state string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.logs[strconv.Itoa(id)], c.states[strconv.Itoa(id)]
}

// startRunner starts it as its packaged service does: as root, and with --user.
func (c *coordinator) startRunner(u *user, executor string) {
	config := fmt.Sprintf("concurrent = 2\ncheck_interval = 1\n[[runners]]\nurl = %q\ntoken = \"runner00\"\nbuilds_dir = %q\ncache_dir = %q\n%s",
		c.URL, u.Path("builds"), u.Path("cache"), executor)
	testbed.Check(u.t, os.WriteFile(u.Path("config.toml"), []byte(config), 0o600))
	// Under contain, the shell executor's leaks end with the test.
	runner := u.command("run", "--grace", "0", *gitLabRunner, "run", "--config", u.Path("config.toml"), "--working-directory", u.Dir, "--user", "builder")
	var log strings.Builder
	runner.Env, runner.Stderr = []string{"PATH=/usr/bin:/bin", "HOME=/root", "USER=root", "TMPDIR=" + testbed.Dir(u.t)}, &log
	testbed.Check(u.t, runner.Start())
	u.t.Cleanup(func() {
		_ = runner.Process.Kill()
		if _ = runner.Wait(); u.t.Failed() {
			u.t.Logf("the runner's log:\n%s\nthe jobs' logs: %v", &log, c.logs)
		}
	})
}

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
			gitLab := newCoordinator(u, fixture+u.Dir+" daemon [ publish leak$ID hang ] publish job$ID await go >&- 2>&-; rm $(mktemp); "+
				testbed.Contain(t)+" ps; echo is $("+whoAmI+") on $(cat version) in $PWD.")
			gitLab.startRunner(u, c.executor)
			gitLab.queue <- 1
			u.Await("job1")
			u.Await("leak1")
			if gitLab.queue <- 2; c.checkouts[0] != c.checkouts[1] {
				u.Await("job2")
			} else {
				testbed.Await(t, "the second job to wait", func() bool {
					log, _ := gitLab.job(2)
					return strings.Contains(log, "WARNING: contain: waiting for the job gitlab-1-") && strings.Contains(log, "config_exec")
				})
			}
			u.Tell("go")
			for i, checkout := range c.checkouts {
				log, state := gitLab.await(t, i+1)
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
			gitLab := newCoordinator(u, "id -u >"+u.Path("ran"))
			gitLab.startRunner(u, customExecutor(t, true, flags))
			gitLab.queue <- 1
			if log, state := gitLab.await(t, 1); state != want || u.Has("ran") != (want == "success") || strings.Contains(log, "would run as root") != (want == "failed") {
				t.Errorf("the job ended in %s, and ran: %t", state, u.Has("ran"))
			}
		})
	}
}

func (c *coordinator) await(t *testing.T, id int) (log, state string) {
	testbed.Await(t, "a job to finish", func() bool {
		log, state = c.job(id)
		return state != ""
	})
	return log, state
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
