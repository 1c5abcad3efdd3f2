package jobs

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/ci"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// These tests run the real runners, each against a server that plays its service.

// serviceAddress is on the loopback device of the test's own network. A private job would not reach localhost.
const serviceAddress = "192.0.2.1"

// A pipeline is one job. After its script, whatever happened, it writes the artifact "evidence".
type pipeline struct {
	script  string
	timeout int // the runner's own, in seconds
}

const afterScript = "echo after the script; echo saved >evidence"

// A verdict is what a service has been told of a job.
type verdict struct{ status, log, artifact string }

// A service hands out pipelines, whose IDs count from 1.
type service struct {
	*httptest.Server
	u     *user
	queue chan int

	mu        sync.Mutex
	pipelines []pipeline
	jobs      map[string]verdict
	cancelled bool
	taken     time.Time // when a runner last asked about a pipeline
}

func newService(u *user, mux *http.ServeMux) *service {
	listener, err := net.Listen("tcp", serviceAddress+":0")
	testbed.Check(u.t, err)
	s := &service{Server: &httptest.Server{Listener: listener, Config: &http.Server{Handler: mux}}, u: u, queue: make(chan int, 4), jobs: map[string]verdict{}}
	s.Start()
	u.t.Cleanup(s.Close)
	return s
}

func (s *service) submit(p pipeline) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pipelines = append(s.pipelines, p)
	s.queue <- len(s.pipelines)
}

// update changes what is known of the job that a request names, and reports whether that is cancelled.
func (s *service) update(r *http.Request, change func(*verdict)) (cancelled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.jobs[r.PathValue("id")]
	change(&v)
	s.jobs[r.PathValue("id")] = v
	return s.cancelled
}

func (s *service) cancel() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancelled = true
}

func (s *service) pipeline(id int) pipeline {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken = time.Now()
	return s.pipelines[id-1]
}

func (s *service) job(id int) verdict {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.jobs[strconv.Itoa(id)]
}

func (s *service) await(id int) verdict {
	testbed.Await(s.u.t, "a job to finish", func() bool { return s.job(id).status != "" })
	return s.job(id)
}

// start runs a runner under contain, so that what its plain executor leaks ends with the test.
func (s *service) start(account string, argv ...string) {
	u := s.u
	runner := u.command(append([]string{"run", "--grace", "0", "--leftovers", "wait", "--user", account, "sh", "-c", `echo $$ >runner; exec "$@"`, "sh"}, argv...)...)
	var log strings.Builder
	runner.Env, runner.Stderr = []string{"PATH=/usr/local/bin:/usr/bin:/bin", "TMPDIR=" + testbed.Dir(u.t)}, &log
	testbed.Check(u.t, runner.Start())
	u.t.Cleanup(func() {
		_ = runner.Process.Kill()
		if _ = runner.Wait(); u.t.Failed() {
			u.t.Logf("the runner's log:\n%s\nthe jobs: %v", &log, s.jobs)
		}
	})
}

// newGitLab serves a project whose file "version" holds 1 at the first job's commit, and 2 at the others'.
func newGitLab(u *user) *service {
	made := u.finish(u.shell(`set -e; git init -q -b main project; cd project
		for n in 1 2; do echo $n >version; git add .; git -c user.name=a -c user.email=a@example.com commit -qm $n; git rev-parse HEAD; done
		git update-server-info`))
	if made.status != 0 {
		u.t.Fatalf("making the project: %+v", made)
	}
	commits, mux := strings.Fields(made.out), http.NewServeMux()
	s := newService(u, mux)
	mux.Handle("/group/project.git/", http.StripPrefix("/group/project.git/", http.FileServer(http.Dir(u.Path("project/.git")))))
	mux.HandleFunc("POST /api/v4/jobs/request", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // or its end would go unnoticed
		select {
		case id := <-s.queue:
			p := s.pipeline(id)
			if p.timeout == 0 {
				p.timeout = 100
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusCreated)
			// Without a file variable, older runners skip the last stage.
			fmt.Fprintf(w, `{"id":%d, "token":"made-up", "allow_git_fetch":true, "runner_info":{"timeout":%d},
				"job_info":{"name":"test", "project_id":1, "project_name":"project"},
				"git_info":{"repo_url":%q, "ref":"main", "ref_type":"branch", "sha":%q, "refspecs":["+refs/heads/*:refs/remotes/origin/*"]},
				"variables":[{"key":"ID", "value":"%[1]d", "public":true}, {"key":"FILE", "value":"text", "file":true}],
				"steps":[{"name":"script", "script":[%[5]q], "when":"on_success"}, {"name":"after_script", "script":[%q], "when":"always"}],
				"artifacts":[{"paths":["evidence"], "when":"always", "artifact_format":"zip", "artifact_type":"archive"}]}`,
				id, p.timeout, s.URL+"/group/project.git", commits[min(id, 2)-1], p.script, afterScript)
		case <-r.Context().Done():
		}
	})
	status := func(w http.ResponseWriter, cancelled bool) {
		w.Header().Set("X-GitLab-Trace-Update-Interval", "1")
		if cancelled {
			w.Header().Set("Job-Status", "canceling")
		}
	}
	mux.HandleFunc("PATCH /api/v4/jobs/{id}/trace", func(w http.ResponseWriter, r *http.Request) {
		text, _ := io.ReadAll(r.Body)
		status(w, s.update(r, func(v *verdict) { v.log += string(text) }))
		w.WriteHeader(http.StatusAccepted)
	})
	mux.HandleFunc("PUT /api/v4/jobs/{id}", func(w http.ResponseWriter, r *http.Request) {
		var update struct {
			State  string
			Reason string `json:"failure_reason"`
		}
		_ = json.NewDecoder(r.Body).Decode(&update)
		status(w, s.update(r, func(v *verdict) {
			if update.State != "running" {
				v.status = strings.TrimSpace(update.State + " " + update.Reason)
			}
		}))
	})
	mux.HandleFunc("POST /api/v4/jobs/{id}/artifacts", func(w http.ResponseWriter, r *http.Request) {
		data := uploaded(r)
		if archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data))); err == nil {
			if file, err := archive.Open("evidence"); err == nil {
				text, _ := io.ReadAll(file)
				s.update(r, func(v *verdict) { v.artifact = string(text) })
			}
		}
		w.WriteHeader(http.StatusCreated)
	})
	return s
}

func uploaded(r *http.Request) (data []byte) {
	if file, _, err := r.FormFile("file"); err == nil {
		data, _ = io.ReadAll(file)
	}
	return data
}

// startGitLabRunner starts it as its packaged service does: as root, and with --user.
func (s *service) startGitLabRunner(executor string) {
	u := s.u
	if !strings.Contains(executor, "builds_dir") {
		testbed.Check(u.t, os.Mkdir(u.Path("builds"), 0o777))
		testbed.Check(u.t, os.Chmod(u.Path("builds"), 0o777))
		executor = fmt.Sprintf("builds_dir = %q\ncache_dir = %q\n%s", u.Path("builds"), u.Path("cache"), executor)
	}
	config := fmt.Sprintf("concurrent = 4\ncheck_interval = 1\n[[runners]]\nurl = %q\ntoken = \"runner00\"\n%s", s.URL, executor)
	testbed.Check(u.t, os.WriteFile(u.Path("config.toml"), []byte(config), 0o600))
	s.start("root", *gitLabRunner, "run", "--config", u.Path("config.toml"), "--working-directory", u.Dir, "--user", "builder")
}

func newBuildkite(u *user) *service {
	mux := http.NewServeMux()
	s := newService(u, mux)
	reply := func(pattern, body string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
	}
	job := func(id int) string {
		return fmt.Sprintf(`{"id":"%d", "chunks_max_size_bytes":100000, "chunks_interval_seconds":1, "env":{"ID":"%[1]d", "BUILDKITE_JOB_ID":"%[1]d", "BUILDKITE_COMMAND":%q,
			"BUILDKITE_ARTIFACT_PATHS":"evidence", "BUILDKITE_SKIP_CHECKOUT":"true", "BUILDKITE_REPO":".", "BUILDKITE_COMMIT":"HEAD", "BUILDKITE_BRANCH":"main",
			"BUILDKITE_AGENT_NAME":"a%[1]d", "BUILDKITE_ORGANIZATION_SLUG":"o", "BUILDKITE_PIPELINE_SLUG":"project", "BUILDKITE_PIPELINE_PROVIDER":"none"}}`, id, s.pipeline(id).script)
	}
	reply("/", "{}")
	reply("POST /register", `{"id":"a", "name":"a", "access_token":"made-up", "ping_interval":1, "job_status_interval":1, "heartbeat_interval":60}`)
	mux.HandleFunc("GET /ping", func(w http.ResponseWriter, _ *http.Request) {
		select {
		case id := <-s.queue:
			fmt.Fprintf(w, `{"job":%s}`, job(id))
		default:
			fmt.Fprint(w, "{}")
		}
	})
	mux.HandleFunc("PUT /jobs/{id}/accept", func(w http.ResponseWriter, r *http.Request) {
		id, _ := strconv.Atoi(r.PathValue("id"))
		if timeout := s.pipeline(id).timeout; timeout > 0 { // the service cancels a job that times out
			time.AfterFunc(time.Duration(timeout)*time.Second, s.cancel)
		}
		fmt.Fprint(w, job(id))
	})
	mux.HandleFunc("GET /jobs/{id}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"state":%q}`, map[bool]string{false: "running", true: "canceling"}[s.update(r, func(*verdict) {})])
	})
	chunks := map[string]map[int][]byte{} // which can come in any order
	mux.HandleFunc("POST /jobs/{id}/chunks", func(_ http.ResponseWriter, r *http.Request) {
		body, err := gzip.NewReader(r.Body)
		if err != nil {
			u.t.Error(err)
			return
		}
		text, _ := io.ReadAll(body)
		sequence, _ := strconv.Atoi(r.URL.Query().Get("sequence"))
		s.update(r, func(v *verdict) {
			if chunks[r.PathValue("id")] == nil {
				chunks[r.PathValue("id")] = map[int][]byte{}
			}
			all := chunks[r.PathValue("id")]
			all[sequence], v.log = text, ""
			for i := range len(all) {
				v.log += string(all[i+1])
			}
		})
	})
	mux.HandleFunc("PUT /jobs/{id}/finish", func(_ http.ResponseWriter, r *http.Request) {
		var end struct {
			Status string `json:"exit_status"`
			Reason string `json:"signal_reason"`
		}
		_ = json.NewDecoder(r.Body).Decode(&end)
		s.update(r, func(v *verdict) { v.status = strings.TrimSpace(end.Status + " " + end.Reason) })
	})
	mux.HandleFunc("POST /jobs/{id}/artifacts", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"id":"b", "artifact_ids":["a"], "upload_instructions":{"action":{"url":%q, "method":"POST", "path":"/store/%s", "file_input":"file"}}}`, s.URL, r.PathValue("id"))
	})
	mux.HandleFunc("POST /store/{id}", func(_ http.ResponseWriter, r *http.Request) {
		text := uploaded(r)
		s.update(r, func(v *verdict) { v.artifact = string(text) })
	})
	return s
}

// startBuildkiteAgent starts it as its packaged service does: as an ordinary user.
func (s *service) startBuildkiteAgent(flags ...string) {
	u := s.u
	testbed.Check(u.t, os.Mkdir(u.Path("hooks"), 0o755))
	testbed.WriteProgram(u.t, u.Path("hooks/post-command"), []byte("#!/bin/bash\n"+afterScript+"\n"))
	testbed.WriteProgram(u.t, u.Path("hooks/pre-exit"), []byte("#!/bin/bash\necho the last hook\n"))
	s.start("builder", append([]string{"buildkite-agent", "start", "--token", "made-up", "--endpoint", s.URL, "--ping-mode", "poll-only", "--spawn", "4",
		"--build-path", u.Path("builds"), "--hooks-path", u.Path("hooks"), "--plugins-path", u.Path("plugins")}, flags...)...)
}

// installRunners gives this mount namespace a /usr/local/bin with contain and the runners, and this network the services' address.
func installRunners(t testing.TB) {
	testbed.Check(t, exec.Command("ip", "address", "add", serviceAddress+"/32", "dev", "lo").Run())
	testbed.Check(t, unix.Mount("none", "/usr/local/bin", "tmpfs", 0, "mode=755"))
	for name, path := range map[string]string{"contain": testbed.Contain(t), "fixture": testbed.Fixture(t), "gitlab-runner": *gitLabRunner, "buildkite-agent": *buildkiteAgent} {
		if path != "" {
			testbed.Check(t, os.WriteFile("/usr/local/bin/"+name, nil, 0o755))
			testbed.Check(t, unix.Mount(path, "/usr/local/bin/"+name, "", unix.MS_BIND, ""))
		}
	}
}

// A launcher starts a runner: with its plain executor if flags is empty, and otherwise with contain ci.
type launcher func(t *testing.T, u *user, flags string) *service

func TestGitLabPipelines(t *testing.T) {
	if *gitLabRunner == "" {
		t.Skip("make test-runners GITLAB_RUNNER=PATH runs this")
	}
	testPipelines(t, "success", func(t *testing.T, u *user, flags string) *service {
		s, executor := newGitLab(u), `executor = "shell"`
		if flags != "" {
			executor = customExecutor(t, true, "--user builder "+flags)
		}
		s.startGitLabRunner(executor)
		return s
	})
}

func TestBuildkitePipelines(t *testing.T) {
	if *buildkiteAgent == "" {
		t.Skip("make test-runners runs this")
	}
	testPipelines(t, "0", func(_ *testing.T, u *user, flags string) *service {
		s := newBuildkite(u)
		if flags == "" {
			s.startBuildkiteAgent()
		} else {
			s.startBuildkiteAgent("--bootstrap-script", "/usr/local/bin/contain ci buildkite --state-dir "+u.Path("ci")+" "+flags)
		}
		return s
	})
}

func testPipelines(t *testing.T, passed string, launch launcher) {
	if !inOwnNamespaces(t) {
		return
	}
	addBuilder(t)
	installRunners(t)
	// GitLab's shell executor waits for ever for a step that su has left running with its output.
	const hang = "mkfifo stuck; touch DIR/begun; exec cat stuck >/dev/null 2>&1"
	for name, c := range map[string]struct {
		pipeline
		cancel   bool
		flags    string
		plain    string // what stands for a script that only contain would end
		outcomes []ci.Outcome
		added    string // to the log
	}{
		"pass":    {pipeline: pipeline{script: "echo out; echo err >&2"}, outcomes: []ci.Outcome{ci.Passed}, added: "the job leaked no process"},
		"private": {pipeline: pipeline{script: "echo out; rm $(mktemp)"}, flags: "--private", outcomes: []ci.Outcome{ci.Passed}, added: "the job leaked no process"},
		"fail":    {pipeline: pipeline{script: "echo out; exit 1"}, outcomes: []ci.Outcome{ci.Failed}, added: "of CPU"},
		"leak":    {pipeline: pipeline{script: "fixture DIR call [ daemon [ publish leak hang ] ] await leak.pid >/dev/null 2>&1"}, outcomes: []ci.Outcome{ci.Passed}, added: "leaked 1 process"},
		"cancel":  {pipeline: pipeline{script: hang}, cancel: true, outcomes: []ci.Outcome{ci.Canceled}, added: ") waits "},
		"timeout": {pipeline: pipeline{script: hang, timeout: 10}, outcomes: []ci.Outcome{ci.Outcome(report.Timeout), ci.Canceled}, added: ") waits "},
		"our timeout": {
			pipeline: pipeline{script: "sleep 100"}, flags: "--timeout 8s", plain: "exit 1", outcomes: []ci.Outcome{ci.Outcome(report.Timeout)}, added: "the job timed out",
		},
		"out of memory": {
			pipeline: pipeline{script: strings.Replace(swell, "200M", "400M", 1)}, flags: "--private --memory 250M --sampled-limits", plain: "exit 1",
			outcomes: []ci.Outcome{ci.Outcome(report.OOM)}, added: "the job ran out of memory",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			users, services := [2]*user{newUser(t), newUser(t)}, [2]*service{}
			for i, flags := range []string{"", "--ledger " + users[1].Path("ledger") + " " + c.flags} {
				p := c.pipeline
				if p.script = strings.ReplaceAll(p.script, "DIR", users[i].Dir); i == 0 && c.plain != "" {
					p.script = c.plain
				}
				services[i] = launch(t, users[i], flags)
				services[i].submit(p)
			}
			for i, s := range services {
				if c.cancel {
					testbed.Await(t, "the step", func() bool { return users[i].Has("begun") })
					s.cancel()
				}
			}
			plain, ours := services[0].await(1), services[1].await(1)
			wantAll(t, ours.log, c.added)
			if c.plain != "" {
				wantAll(t, ours.log, "after the script")
				if ours.status == passed || ours.artifact != "saved\n" || plain.artifact != ours.artifact {
					t.Errorf("the job ended as %q with the artifact %q", ours.status, ours.artifact)
				}
			} else if plain.log, ours.log = essence(plain.log, users[0]), essence(ours.log, users[1]); plain != ours {
				t.Errorf("without contain:\n%s\nwith it:\n%s", plain, ours)
			} else if c.outcomes[0] == ci.Passed && name != "leak" && (ours.status != passed || ours.artifact != "saved\n" || !strings.Contains(ours.log, "\nout\n")) {
				t.Errorf("both gave %s", ours)
			}
			testbed.Await(t, "the ledger", func() bool { return testbed.Read(t, users[1].Path("ledger")) != "" })
			outcome := c.outcomes[0]
			if passed == "0" { // Buildkite's agent does not say that a cancellation is for a timeout
				outcome = c.outcomes[len(c.outcomes)-1]
			}
			if entry := users[1].onlyEntry(outcome); entry.ID != "1" || entry.Project != "project" {
				t.Errorf("the entry is %+v", entry)
			}
			if name == "leak" && (users[0].Await("leak").Exited() || testbed.Read(t, users[1].Path("leak.pid")) == "") {
				t.Error("the plain executor leaked nothing")
			}
		})
	}
	t.Run("killed runner", func(t *testing.T) {
		t.Parallel()
		u := newUser(t)
		launch(t, u, "--grace 1s").submit(pipeline{script: "fixture " + u.Dir + " call [ daemon [ publish leak hang ] ] publish step hang"})
		u.Await("leak")
		u.Await("step")
		pid, err := strconv.Atoi(testbed.Read(t, u.Path("runner")))
		testbed.Check(t, err)
		u.Watch("runner", pid).Kill()
		u.AwaitGone()
	})
	t.Run("four databases on one port", func(t *testing.T) { testDatabases(t, passed, launch) })
}

// Each job keeps its server until all four have had their turn to start one.
func testDatabases(t *testing.T, passed string, launch launcher) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(found) == 0 {
		testbed.Skip(t, "needs Debian's PostgreSQL server")
	}
	for flags, want := range map[string]int{"": 1, "--private": 4} {
		u := newUser(t)
		u.must("run --user builder "+found[0]+"/initdb --no-sync --auth=trust", u.Path("template"))
		if flags != "" {
			flags += " --share " + u.Dir
		}
		s := launch(t, u, flags)
		script := fmt.Sprintf(`PATH=%s:$PATH; cp -a %s/template data; up=0; pg_ctl -D data -l log -o "-p 5432 -k /tmp -c fsync=off -c cluster_name=job$ID" start || up=1; `+
			`fixture %[2]s touch tried$ID await tried1 await tried2 await tried3 await tried4; `+
			`test $up = 0 && test $(psql -XAt -h localhost -p 5432 -c "show cluster_name" postgres) = job$ID && pg_ctl -D data stop`, found[0], u.Dir)
		for range 4 {
			s.submit(pipeline{script: script})
		}
		got := 0
		for id := range 4 {
			if s.await(id+1).status == passed {
				got++
			}
		}
		if got != want {
			t.Errorf("with %q, %d jobs passed, want %d", flags, got, want)
		}
	}
}

// essence leaves out of a log what contain has added, and what differs from one run or executor to another.
func essence(log string, u *user) string {
	for _, rule := range [][2]string{
		{`\x1b\[[0-9;]*[mK]|\x1b_bk;t=\d+\a|section_(start|end):\d+:\w+|\r`, ""},
		{`(?m)^.*contain: .*\n`, ""},
		{regexp.QuoteMeta(u.Dir), "DIR"},
		{`(?s)\nerr(\n.*)`, "${1}err"},                       // GitLab's runner reads the two streams in any order
		{`(?m)^(Terminated|\nSession terminated, .*)\n`, ""}, // from the shell, or from su
		{`(?m)^(Preparing the ".*" executor|Using (Shell|Custom) .*|WARNING: Starting with version .*|Runtime platform .*)\n`, ""},
		{`\b[0-9a-f]{8}\b|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|\b[\d.]+ ?(µs|ms|s|[KM]?i?B/s)\b`, "N"},
	} {
		log = regexp.MustCompile(rule[0]).ReplaceAllString(log, rule[1])
	}
	return log
}

// BenchmarkPrivateJob compares the time until a private job's first output with an empty job on the plain executor of a runner.
func BenchmarkPrivateJob(b *testing.B) {
	if *gitLabRunner == "" {
		b.Skip("needs -gitlab-runner")
	}
	if !inOwnNamespaces(b) {
		return
	}
	addBuilder(b)
	installRunners(b)
	u, jobs := newUser(b), 0
	s := newGitLab(u)
	s.startGitLabRunner(`executor = "shell"`)
	private := func() time.Duration {
		job := u.command("ci", "--private", "--user", "builder", "--state-dir", u.Path("ci"), "--", "echo")
		out, err := job.StdoutPipe()
		testbed.Check(b, err)
		began := time.Now()
		testbed.Check(b, job.Start())
		_, err = out.Read(make([]byte, 1))
		started := time.Since(began)
		testbed.Check(b, errors.Join(err, job.Wait()))
		return started
	}
	testbed.Compare(b, 1, testbed.Contender{Name: "private", Run: private}, testbed.Contender{Name: "gitlab", Run: func() time.Duration {
		s.submit(pipeline{script: "true"})
		jobs++
		s.await(jobs)
		s.mu.Lock()
		defer s.mu.Unlock()
		return time.Since(s.taken)
	}})
}
