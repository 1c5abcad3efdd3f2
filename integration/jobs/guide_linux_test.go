package jobs

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/test/testbed"
)

// TestGitLabByTheGuide follows docs/ci.md, with the real runner if there is one.
func TestGitLabByTheGuide(t *testing.T) {
	t.Parallel()
	testbed.NeedPrograms(t, "jq", "ip")
	if !inOwnNamespaces(t) {
		return
	}
	addBuilder(t)
	installRunners(t)
	testbed.Check(t, unix.Mount("none", "/srv", "tmpfs", 0, "mode=755"))
	u, op := newUser(t), newOperator(t)
	// The test's account and state directory stand for the machine's, which may have no memory controller.
	state := `, "--state-dir", "` + op.state + `"`
	guide := strings.NewReplacer("gitlab-runner", "builder", `"run"`, `"run"`+state, `"cleanup"`, `"cleanup"`+state,
		`"prepare"`, `"prepare", "--sampled-limits"`+state).Replace(testbed.Read(t, "../../docs/ci.md"))
	commands, executor := matches(guide, "(?s)^```sh\n(.*?)^```"), matches(guide, "(?s)^```toml\n.*?\n(.*?)^```")[0]
	script := matches(guide, "^  script: (.*)$")[0]
	if r := u.finish(u.shell(commands[0])); r.status != 0 {
		t.Fatalf("making the directories: %+v", r)
	}
	var log string
	if *gitLabRunner == "" {
		log = playExecutor(u, executor, script)
	} else {
		s := newGitLab(u)
		s.startGitLabRunner(executor)
		s.submit(pipeline{script: script})
		job := s.await(1)
		wantAll(t, job.status+" "+job.artifact, "success saved")
		log = job.log
	}
	wantAll(t, log, "built\n", "the job leaked 1 process: sleep")
	for i, want := range []string{`["1","passed",1]`, "project test: sleep"} {
		if r := u.finish(u.shell(commands[1+i])); r.out != want {
			t.Errorf("%s gives %+v", commands[1+i], r)
		}
	}
	var limit uint64
	peak := *readLedger(t, "/srv/ci/ledger")[0].MemoryPeak
	if r := u.finish(u.shell(commands[3])); json.Unmarshal([]byte(r.out), &limit) != nil || limit<<20 <= peak || limit<<20 > 2*peak+1<<20 {
		t.Errorf("for a peak of %d, the limit to set is %+v", peak, r)
	}
}

// playExecutor runs one job through the programs that a custom executor's settings name, and returns its log.
func playExecutor(u *user, settings, script string) (log string) {
	for name, text := range map[string]string{"response": `{"id":1, "job_info":{"name":"test", "project_name":"project"}}`, "script": script, "last": ""} {
		testbed.Check(u.t, os.WriteFile(u.Path(name), []byte(text), 0o600))
	}
	for _, line := range []string{"config", "prepare", "run script step_script", "run last cleanup_file_variables", "cleanup"} {
		var args []string
		call := strings.Fields(line)
		testbed.Check(u.t, json.Unmarshal([]byte(matches(settings, call[0]+"_args = (.*)")[0]), &args))
		cmd := exec.Command(matches(settings, call[0]+`_exec = "(.*)"`)[0], append(args, call[1:]...)...)
		cmd.Dir, cmd.Env = u.Dir, append(os.Environ(), "JOB_RESPONSE_FILE="+u.Path("response"))
		r := u.finish(cmd)
		if log += r.out + "\n" + r.errOut; r.status != 0 {
			u.t.Fatalf("%s: %+v", line, r)
		}
	}
	return log
}
