package jobs

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/ci"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// swell holds 200 MiB until it is killed.
const swell = "dd if=/dev/zero of=/dev/null bs=200M count=1000 status=none"

func readLedger(t testing.TB, path string) (entries []ci.LedgerEntry) {
	t.Helper()
	for line := range strings.Lines(testbed.Read(t, path)) {
		var entry ci.LedgerEntry
		testbed.Check(t, json.Unmarshal([]byte(line), &entry))
		entries = append(entries, entry)
	}
	return entries
}

// onlyEntry returns the one entry of the ledger in the user's directory, which must have that outcome.
func (u *user) onlyEntry(want ci.Outcome) ci.LedgerEntry {
	u.t.Helper()
	entries := readLedger(u.t, u.Path("ledger"))
	if len(entries) != 1 || entries[0].Outcome != want {
		u.t.Fatalf("the ledger has %s, want one job that ends as %q", testbed.Read(u.t, u.Path("ledger")), want)
	}
	return entries[0]
}

func wantAll(t testing.TB, log string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(log, text) {
			t.Errorf("the log lacks %q:\n%s", text, log)
		}
	}
}

// A limitCase is a step that reaches a limit.
type limitCase struct {
	flags, step string
	outcome     ci.Outcome
	log         []string
}

// The limit on time is on CPU time, which cannot run out before a busy machine has begun the step.
var limitCases = map[string]limitCase{
	"time": {
		"--cpu-time 1s --grace 200ms --before-stop pwd", "fixture . ignore TERM spin 100s", ci.Outcome(report.CPUTime),
		[]string{"the job used up its CPU time", "the job was running", "fixture (pid"},
	},
	"memory": {"--memory 100M --sampled-limits", swell, ci.Outcome(report.OOM), []string{"the job ran out of memory"}},
}

func TestALimitEndsTheStepAndNotTheEvidence(t *testing.T) {
	t.Parallel()
	for name, c := range limitCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testLimit(t, c, func(t *testing.T) string { return newOperator(t).flags })
		})
	}
}

func TestScopeLimitEndsTheStepAndNotTheEvidence(t *testing.T) {
	testbed.NeedVM(t, "needs systemd, and cgroup controllers")
	c := limitCases["memory"]
	c.flags = "--memory 100M"
	testLimit(t, c, scopeFlags)
}

func scopeFlags(t *testing.T) string {
	return " --backend systemd --user " + strconv.Itoa(os.Geteuid()) + " --state-dir " + testbed.Dir(t) + "/ci "
}

func testLimit(t *testing.T, c limitCase, flags func(*testing.T) string) {
	// The step leaves a daemon, and what comes after it fails if that is not ended with it.
	step := "fixture . call [ daemon [ ignore TERM publish leak hang ] ] await leak.pid; " + c.step
	const after = "timeout 20 tail --sleep-interval 0.05 --pid $(cut -d' ' -f1 leak.pid) -f /dev/null && touch evidence"
	check := func(u *user, log string) {
		wantAll(u.t, log, c.log...)
		if strings.Contains(c.flags, "--before-stop") {
			wantAll(u.t, log, u.Dir+"\n")
		}
		if !u.Has("evidence") {
			u.t.Errorf("nothing ran after the step:\n%s", log)
		}
		u.onlyEntry(c.outcome)
	}
	t.Run("buildkite", func(t *testing.T) {
		u := newUser(t)
		r := u.contain("ci buildkite --ledger ledger"+flags(t)+c.flags+" -- /bin/bash -c", "("+step+"); "+after)
		check(u, r.errOut)
		if r.status != 124 && r.status != 137 {
			t.Errorf("the job exited with %d", r.status)
		}
	})
	t.Run("github", func(t *testing.T) {
		u := newUser(t)
		r := u.finish(gitHubWorker(u, testbed.Dir(t), " --ledger ledger"+flags(t)+c.flags, "("+step+"); "+after))
		check(u, r.errOut)
		if r.status != 9 {
			t.Errorf("the worker exited with %d", r.status)
		}
	})
	t.Run("gitlab", func(t *testing.T) {
		all := flags(t)
		state, _, _ := strings.Cut(all[strings.Index(all, "--state-dir ")+len("--state-dir "):], " ")
		j := newGitLabJob(t, operator{state, all}, c.flags+" --ledger ledger")
		r := j.stage("step_script", step)
		if r.status != 11 || j.stage("after_script", after).status != 0 {
			t.Errorf("the step: %+v", r)
		}
		check(j.user, r.errOut+j.stage("cleanup_file_variables", "true").errOut)
	})
}

// Left to itself, the kernel kills the largest process, which in a parallel build can be the runner's.
func TestTheKernelSparesALargeRunner(t *testing.T) {
	t.Parallel()
	if _, err := cgroup.OfV1(os.Getpid(), "memory"); err != nil {
		t.Skip("TestScopeSparesALargeRunner does this with cgroup v2")
	}
	testLargeRunner(t, newOperator(t).flags)
}

func TestScopeSparesALargeRunner(t *testing.T) {
	testbed.NeedVM(t, "needs systemd, and cgroup controllers")
	testLargeRunner(t, scopeFlags(t))
}

func testLargeRunner(t *testing.T, flags string) {
	u := newUser(t)
	const runner = `import subprocess
own = b"x" * (50 << 20)
subprocess.run("""for n in $(seq 300); do grep -qx 1000 /proc/self/oom_score_adj && break; sleep 0.05; done
	for n in 1 2 3 4 5; do dd if=/dev/zero bs=20M status=none | sleep 100 & done; wait""", shell=True)
open("evidence", "w")`
	if r := u.contain("ci buildkite --memory 120M"+flags+"-- /usr/bin/python3 -c", runner); r.status != 137 || !u.Has("evidence") {
		t.Errorf("got %+v; the runner lived: %t", r, u.Has("evidence"))
	}
}

func TestWhatFollowsALimitIsBounded(t *testing.T) {
	t.Parallel()
	const flags = "--timeout 1s --wrap-up 300ms --grace 200ms"
	t.Run("buildkite", func(t *testing.T) {
		t.Parallel()
		u := newUser(t)
		if r := u.contain("ci buildkite"+newOperator(t).flags+flags+" -- /bin/bash -c", "trap '' TERM; while :; do sleep 100; done"); r.status != 124 {
			t.Errorf("got %+v", r)
		}
	})
	t.Run("gitlab", func(t *testing.T) {
		t.Parallel()
		j := newGitLabJob(t, newOperator(t), flags)
		wantAll(t, j.stage("step_script", "sleep 100").errOut, "ERROR: contain: the job timed out")
		wantAll(t, j.stage("after_script", "sleep 100").errOut, "ERROR: contain: this stage timed out")
	})
}

// The runner's own timeout looks the same to a job.
func TestACancellationIsExplained(t *testing.T) {
	t.Parallel()
	const step = "mkfifo stuck; fixture . ignore TERM publish step hang & cat stuck"
	cancel := func(u *user, cmd *exec.Cmd) {
		var log strings.Builder
		cmd.Stderr = &log
		testbed.Start(u.t, cmd)
		u.Await("step")
		testbed.Check(u.t, cmd.Process.Signal(syscall.SIGTERM))
		_ = testbed.Within(u.t, "the job", cmd.Wait)
		u.AssertGone()
		wantAll(u.t, log.String(), "the job was stopped", "the job was running", "fixture (pid", " waits ", "of CPU")
	}
	for _, call := range []string{"ci buildkite", "ci"} {
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			cancel(u, u.command(append(strings.Fields(call+newOperator(t).flags+"--grace 200ms --ledger ledger -- /bin/bash -c"), step)...))
			u.onlyEntry(ci.Canceled)
		})
	}
	t.Run("gitlab", func(t *testing.T) {
		t.Parallel()
		j := newGitLabJob(t, newOperator(t), "--grace 200ms --ledger ledger")
		cancel(j.user, j.stageCommand("step_script", step))
		j.must("ci gitlab cleanup --state-dir " + j.operator.state)
		j.onlyEntry(ci.Canceled)
	})
}

func TestGitLabWaitsForAFilter(t *testing.T) {
	t.Parallel()
	j := newGitLabJob(t, newOperator(t), "")
	r := j.stage("step_script", `: | eval 'exec > >(while read -r line; do sleep 0.02; echo $line; done | tee log); seq 40'`)
	if r.status != 0 || len(strings.Fields(r.out)) != 40 {
		t.Errorf("got %+v", r)
	}
}

func TestLedgerOfManyJobsAtOnce(t *testing.T) {
	t.Parallel()
	const count = 8
	u, op := newUser(t), newOperator(t)
	testbed.Check(t, os.WriteFile(u.Path("ledger"), []byte(`{"torn`), 0o600))
	var jobs []*exec.Cmd
	for i := range count {
		script := fmt.Sprintf("call [ daemon [ publish leak%d hang ] ] await go exit %d", i, i%2)
		job := u.command(append(strings.Fields("ci"+op.flags+"--ledger ledger --report out.json --timeline time.html --"), u.Argv(script)...)...)
		job.Env = append(slices.Clip(job.Env), fmt.Sprint("BUILD_TAG=job", i))
		testbed.Start(t, job)
		jobs = append(jobs, job)
	}
	for i := range count {
		u.Await(fmt.Sprint("leak", i))
	}
	u.Tell("go")
	for _, job := range jobs {
		_ = testbed.Within(t, "a job", job.Wait)
	}
	u.AssertGone()
	_, whole, _ := strings.Cut(testbed.Read(t, u.Path("ledger")), "\n")
	testbed.Check(t, os.WriteFile(u.Path("ledger"), []byte(whole), 0o600))
	seen := map[string]bool{}
	for _, e := range readLedger(t, u.Path("ledger")) {
		i, _ := strconv.Atoi(strings.TrimPrefix(e.ID, "job"))
		own := testbed.ReadReport(t, u.Path("out-"+e.Name+".json"))
		if seen[e.ID] || e.Outcome != []ci.Outcome{ci.Passed, ci.Failed}[i%2] || *e.ExitCode != i%2 || *own.ExitCode != i%2 || !u.Has("time-"+e.Name+".html") ||
			*e.LeakCount != 1 || e.Leaks[0].Name != "fixture" || !e.Overlapped || e.Wall.Duration <= 0 || e.CPU == nil {
			t.Errorf("an entry is %+v", e)
		}
		seen[e.ID] = true
	}
	testbed.ReadReport(t, u.Path("out.json"))
	if len(seen) != count {
		t.Errorf("the ledger has the jobs %v", seen)
	}
	u.refused("cannot write the ledger", "ci"+op.flags+"--ledger /nowhere/ledger -- touch ran")
}

func TestLedgerHasThePeakOfABriefJob(t *testing.T) {
	t.Parallel()
	u, op := newUser(t), newOperator(t)
	u.must("ci" + op.flags + "--ledger ledger -- dd if=/dev/zero of=/dev/null bs=40M count=1")
	if peak := readLedger(t, u.Path("ledger"))[0].MemoryPeak; peak == nil || *peak < 40<<20 {
		t.Errorf("the job used 40 MiB, and its ledger says: %s", testbed.Read(t, u.Path("ledger")))
	}
}

func TestLedgerOfVersion1(t *testing.T) {
	t.Parallel()
	sample := testbed.Read(t, "testdata/ledger-1.jsonl")
	var entry ci.LedgerEntry
	testbed.Check(t, json.Unmarshal([]byte(sample), &entry))
	if again, err := json.Marshal(entry); err != nil || string(again) != sample {
		t.Errorf("the sample became %s (%v)", again, err)
	}
}

func TestGitLabRecordsAreTrue(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]ci.Outcome{"true": ci.Passed, "exit 3": ci.Failed, "fixture . spin 100s": ci.Outcome(report.CPUTime)} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			j := newGitLabJob(t, newOperator(t), "--cpu-time 1s --ledger ledger --report out.json")
			j.stage("step_script", script)
			j.stage("after_script", "exit 9")
			j.must("ci gitlab cleanup --state-dir " + j.operator.state)
			entry := j.onlyEntry(want)
			j.env = append(j.env, "CONTAIN_STATE_DIR="+j.operator.state)
			status, reason := map[ci.Outcome]int{ci.Failed: 3, ci.Outcome(report.CPUTime): 124}[want], report.Exit
			if status == 124 {
				reason = report.CPUTime
			}
			if r := j.contain("wait " + entry.Name); entry.ID != "42" || r.status != status || testbed.ReadReport(t, j.Path("out.json")).Reason != reason {
				t.Errorf("the entry is %+v, and the record gives %+v", entry, r)
			}
		})
	}
}

func TestTheNextJobRecordsAKilledOne(t *testing.T) {
	t.Parallel()
	u, op := newUser(t), newOperator(t)
	job := u.command(append(strings.Fields("ci"+op.flags+"--ledger ledger --"), u.Argv("publish step hang")...)...)
	testbed.Start(t, job)
	u.Await("step")
	testbed.Check(t, job.Process.Kill())
	_ = job.Wait()
	u.AwaitGone()
	testbed.Await(t, "a later job to record it", func() bool {
		u.must("ci" + op.flags + "-- true")
		return testbed.Read(t, u.Path("ledger")) != ""
	})
	u.must("ci" + op.flags + "-- true")
	u.onlyEntry(ci.Lost)
}

func TestJobsDoNotShareBuildDaemons(t *testing.T) {
	t.Parallel()
	u, flags := newUser(t), newOperator(t).flags
	u.env = append(u.env, "GRADLE_OPTS=-Xmx1g")
	const script = `echo $GRADLE_OPTS; test -w $(dirname $SCCACHE_SERVER_UDS)`
	first, second := u.must("ci"+flags+"-- sh -c", script), u.must("ci"+flags+"--env GRADLE_OPTS=-Xmx2g -- sh -c", script)
	dir, ok := strings.CutPrefix(first, "-Xmx1g -Dorg.gradle.daemon.registry.base=")
	if _, err := os.Stat(filepath.Dir(dir)); !ok || err == nil || !strings.HasPrefix(second, "-Xmx2g -Dorg") || strings.Contains(second, dir) {
		t.Errorf("the jobs have %q and %q; the first one's directory: %v", first, second, err)
	}
	u.env = append(u.env, "CUSTOM_ENV_GRADLE_OPTS=-Xmx3g")
	wantAll(t, u.must("ci"+flags+"-- printenv JAVA_OPTS"), "-Dorg.gradle.daemon.registry.base=")
}

// A cgroup with a session's name stands in for the one into which pam_systemd moves su.
func TestRootHoldsAProcessThatLogsIn(t *testing.T) {
	t.Parallel()
	testbed.NeedRoot(t)
	u, op, session := newUser(t), newOperator(t), testbed.Cgroup(t).Child("session-1.scope")
	testbed.Check(t, session.Create())
	job := u.command(append(strings.Fields("ci"+op.flags+"--"), u.Argv("call [ daemon [ publish login hang ] ] await go")...)...)
	testbed.Start(t, job)
	login := u.Await("login")
	home, err := cgroup.Of(login.PID)
	testbed.Check(t, err)
	testbed.Check(t, session.Add(login.PID))
	testbed.Await(t, "the process to be under the job's limits again", func() bool {
		now, _ := cgroup.Of(login.PID)
		return now == home
	})
	u.Tell("go")
	testbed.Check(t, testbed.Within(t, "the job", job.Wait))
	u.AssertGone()
}

// An account of its own keeps what other tests make out of the report.
func TestWhatAJobLeavesLying(t *testing.T) {
	t.Parallel()
	testbed.NeedPrograms(t, "ipcmk", "ipcrm")
	if !inOwnNamespaces(t) {
		return
	}
	b := addBuilder(t)
	tmp, shm := fmt.Sprint("/tmp/lying-", b.id), fmt.Sprint("/dev/shm/lying-", b.id)
	t.Cleanup(func() { os.Remove(tmp); os.Remove(shm) })
	script := fmt.Sprintf("echo >%s; head -c 2M /dev/zero >%s; ipcmk -M 1M >/dev/null", tmp, shm) // the segment goes with this test's namespace
	for _, runner := range []string{"gitlab", "buildkite", ""} {
		for _, private := range []string{"--private", ""} {
			t.Run(runner+private, func(t *testing.T) {
				var log string
				u, op := newUser(t), newOperator(t)
				flags := private + " --user builder --ledger ledger "
				if runner == "gitlab" {
					j := newGitLabJob(t, op, flags)
					u, log = j.user, j.stage("step_script", script).errOut+j.stage("cleanup_file_variables", "true").errOut
				} else {
					log = u.contain("ci "+runner+op.flags+flags+"-- /bin/sh -ec", script).errOut
				}
				entry, gone := u.onlyEntry(ci.Passed), os.Remove(tmp) != nil
				if gone = os.Remove(shm) != nil && gone; private != "" {
					if !gone || entry.LeftBehindCount != 0 {
						t.Errorf("a private job's files are gone: %t; its entry is %+v", gone, entry)
					}
					return
				}
				wantAll(t, log, "the job left behind 3.0M: "+shm+" (2.0M), System V segment ", tmp)
				if entry.LeftBehindCount != 3 || entry.LeftBehindBytes != 3<<20+1 {
					t.Errorf("the entry is %+v", entry)
				}
				testbed.Check(t, exec.Command("ipcrm", "-m", strings.TrimPrefix(entry.LeftBehind[1].Name, "System V segment ")).Run())
			})
		}
	}
}
