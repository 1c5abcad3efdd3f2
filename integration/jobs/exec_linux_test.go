package jobs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

func TestExecIsTransparent(t *testing.T) {
	inEach(t, func(t *testing.T, u *user, flags string) {
		testbed.Check(t, os.Mkdir(u.Path("sub"), 0o777))
		u.must("start --name job --empty --env OF=job" + flags)
		for script, want := range map[string]result{
			`echo in | contain exec job sh -c 'cat; echo err >&2; exit 7'`:                                     {7, "in", "err"},
			`cd /; OF=caller contain exec job -- sh -c 'echo $OF; pwd'`:                                        {0, "job\n" + u.Dir, ""},
			`cd /; contain exec --chdir sub --env ALSO=1 job sh -c 'echo $OF$ALSO; pwd'`:                       {0, "job1\n" + u.Path("sub"), ""},
			`contain exec --clear-env job sh -c 'echo "[$OF]"'`:                                                {0, "[]", ""},
			`exec contain exec job sh -c 'kill -USR1 $$'`:                                                      {-int(syscall.SIGUSR1), "", ""},
			`contain exec job sh -c 'echo text >/dev/stdout' >../$$.out; cat ../$$.out; rm ../$$.out`:          {0, "text", ""},
			`contain exec --pty job sh -c 'test -c $(tty) && : >/dev/stderr && echo yes >/dev/tty' </dev/null`: {0, "yes", ""},
			`contain exec job no-such-program`:                                                                 {127, "", "contain: no-such-program: command not found"},
			`contain exec job ./sub`:                                                                           {126, "", "contain: cannot run ./sub: it is a directory"},
			`contain exec -q --idle-timeout 50ms job sleep 100`:                                                {124, "", ""},
			`contain exec -q --leftovers fail --linger 0 job sh -c 'sleep 100 &'`:                              {123, "", ""},
		} {
			if got := u.finish(u.shell(script)); got != want {
				t.Errorf("%s\ngot  %+v\nwant %+v", script, got, want)
			}
		}
		if got := u.finish(u.shell(`contain exec job cat /dev/fd/5 5< <(echo five)`)); (got.out == "five") == strings.Contains(flags, "sandbox") {
			t.Errorf("only a sandbox is to lack an inherited descriptor: %+v", got)
		}
		u.refused("cannot enter the directory", "exec --chdir missing job true")
		u.must("stop job")
		if r := u.contain("wait job"); r != (result{}) {
			t.Errorf("wait for a job that was stopped: %+v", r)
		}
		u.refused("job: it is not running", "exec job true")
	})
}

// The host passes a line on only once it sees that the command waits for one.
func TestExecReadsTheKeyboard(t *testing.T) {
	inEach(t, func(t *testing.T, u *user, flags string) {
		u.must("start --name job --empty" + flags)
		if r := u.finish(u.shell(`echo typed | contain run --pty -- contain exec job sh -c 'read line; echo "[$line]"'`)); !strings.HasSuffix(r.out, "[typed]") {
			t.Errorf("got %+v", r)
		}
	})
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.must("start --name box --empty --sandbox")
	u.must("start --name group --backend pgroup sleep 100")
	u.refused("nothing: no such workload", "exec nothing true")
	u.refused("no command was given", "exec box")
	u.refused("flags go before", "exec box --timeout 1 true")
	u.refused("unknown flag: --sandbox", "exec --sandbox box true")
	u.refused("put them on the job", "exec --memory 1G box true")

	u.refused("only a leader that was adopted", "exec --stop-target others box true")
	u.refused("pgroup back end cannot be entered", "exec group true")
	u.refused("no leader to signal", "signal box HUP")
	u.refused("take no command", "start --name x --empty true")
	u.refused("no streams, terminal, checksum or readiness", "start --name x --empty --ready-port 80")
}

func TestCommandsShareOneSandbox(t *testing.T) {
	t.Parallel()
	for name, command := range map[string]string{"empty": "--empty", "running": "sleep 100"} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			secret := testbed.Dir(t) + "/secret"
			testbed.Check(t, os.WriteFile(secret, nil, 0o666))
			u.must("start --name job" + sandbox(t) + command)
			u.must("exec --leftovers keep job sh -c", `echo shared >$TMPDIR/note; fixture . on USR1 [ touch signalled ] listen server publish server hang >/dev/null 2>&1 &`)
			testbed.Await(t, "the server", func() bool { return u.Has("server.pid") })
			if got := u.must("exec job bash -c", `: </dev/tcp/127.0.0.1/$(cat server.port) && kill -USR1 $(cat server.pid) && cat $TMPDIR/note`); got != "shared" {
				t.Errorf("got %q", got)
			}
			testbed.Await(t, "the signal of another command", func() bool { return u.Has("signalled") })
			if r := u.contain("exec job cat " + secret); r.status != 1 {
				t.Errorf("reading outside the sandbox: %+v", r)
			}
			if got := u.must("exec job sh -c", `cat /proc/$PPID/comm; readlink /proc/$PPID/fd/0 || echo closed; ls /proc/self/fd | wc -l`); got != "contain-super\nclosed\n4" {
				t.Errorf("a command can look into its supervisor, or has its descriptors: %q", got)
			}
		})
	}
}

// A command shares its supervisor's user and Landlock domain.
func TestACommandCannotOutlastItsTimeout(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.must("start --name job --empty --grace 0" + sandbox(t))
	if r := u.contain("exec --timeout 300ms job sh -c", `kill -STOP $PPID; sleep 100`); r.status != 124 {
		t.Errorf("after stopping its supervisor: %+v", r)
	}
	if r := u.contain("exec job sh -c", `setsid sleep 100 & sleep 0.1; kill -KILL $PPID; wait`); r.status != 125 || !strings.Contains(r.errOut, "lost its supervisor") {
		t.Errorf("after killing its supervisor: %+v", r)
	}
	if got := u.must("ps --json"); !strings.Contains(got, `"processes": []`) {
		t.Errorf("the job is not empty: %s", got)
	}
	u.must("exec job true")
}

// The guest is frozen with the job, and the ending does without it.
func TestATimeoutInAPausedJob(t *testing.T) {
	t.Parallel()
	testbed.Cgroup(t)
	for name, flags := range map[string]string{"plain": " ", "sandbox": sandbox(t)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, outside := newUser(t), testbed.Dir(t)
			u.must("start --name job --empty" + flags)
			cmd := u.command("exec", "--timeout", "2", "--grace", "1", "--report", outside+"/report", "job", "sh", "-c", `trap "" TERM; sleep 100 & touch began; wait`)
			testbed.Start(t, cmd)
			testbed.Await(t, "the command", func() bool { return u.Has("began") })
			u.must("pause job")
			_ = testbed.Within(t, "exec", cmd.Wait)
			r := testbed.ReadReport(t, outside+"/report")
			if status := testbed.Status(cmd.ProcessState); status != 124 || r.Reason != report.Timeout || !r.Killed || r.Signal == nil || *r.Signal != "SIGKILL" || r.SurvivorCount != 0 || r.Error != nil {
				t.Errorf("status %d, report %s", status, testbed.Read(t, outside+"/report"))
			}
			if got := u.must("ps --json"); !strings.Contains(got, `"processes": []`) || !strings.Contains(got, `"paused"`) {
				t.Errorf("the job is not both empty and paused: %s", got)
			}
			u.must("resume job")
			u.must("exec job true")
		})
	}
}

// Both are the business of the job's supervisor, so neither enters a sandbox.
func TestHookAndLeaseOfACommand(t *testing.T) {
	inEach(t, func(t *testing.T, u *user, flags string) {
		outside := testbed.Dir(t)
		u.must("start --name job --empty" + flags)
		u.env = append(u.env, "OF=caller")
		hook := `for pid in $CONTAIN_PIDS; do echo $OF $(cat /proc/$pid/comm); done >` + outside + "/hook"
		r := u.contain("exec --timeout 300ms --before-stop", hook, "job", "sh", "-c", `echo "[$OF]"; exec sleep 100`)
		if got := testbed.Read(t, outside+"/hook"); r.status != 124 || r.out != "[]" || got != "caller sleep" {
			t.Errorf("got %+v, and the hook wrote %q", r, got)
		}
		r = u.finish(u.shell(`contain exec --lease-fd 5 job sh -c 'test -e /dev/fd/5 && echo leaked; touch began; exec sleep 100' 5< <(echo input; timeout 60 sh -c 'until test -e began; do sleep 0.01; done')`))
		if r.status != 125 || r.out != "" || !u.Has("began") || !strings.Contains(r.errOut, "lease") {
			t.Errorf("after the end of a lease: %+v", r)
		}
	})
}

func TestAReportHasThePIDsThatTheCommandSees(t *testing.T) {
	inEach(t, func(t *testing.T, u *user, flags string) {
		outside := testbed.Dir(t)
		u.must("start --name job --empty" + flags)
		seen := u.contain("exec --timeout 500ms --report "+outside+"/report job sh -c", `sleep 100 & echo $$ $!; wait`).out
		r := testbed.ReadReport(t, outside+"/report")
		if len(r.Tree) != 2 || fmt.Sprint(r.Tree[0].PID, r.Tree[1].PID) != seen || len(r.Leftovers) != 1 || fmt.Sprint(r.Leftovers[0].Parent, r.Leftovers[0].PID) != seen {
			t.Errorf("the command saw %s, and the report is %s", seen, testbed.Read(t, outside+"/report"))
		}
	})
}

func TestSpareSupervisorsAreNoMembers(t *testing.T) {
	inEach(t, func(t *testing.T, u *user, flags string) {
		u.must("start --name job --leftovers fail"+flags, u.Argv("await exit")...)
		u.must("exec job true")
		if got := u.must("tree job"); strings.Contains(got, "contain-") {
			t.Errorf("the tree has a helper:\n%s", got)
		}
		u.Tell("exit")
		if r := u.contain("wait job"); r != (result{}) {
			t.Errorf("the job did not end cleanly with its leader: %+v", r)
		}
	})
}

func TestEventsAndReport(t *testing.T) {
	inEach(t, func(t *testing.T, u *user, flags string) {
		outside := testbed.Dir(t)
		u.must("start --name job --empty --stop-signal INT" + flags)
		u.contain("exec --timeout 50ms --events " + outside + "/events --report " + outside + "/report job sleep 100")
		var kinds []string
		for line := range strings.Lines(testbed.Read(t, outside+"/events")) {
			kinds = append(kinds, strings.Split(line, `"`)[5])
		}
		r := testbed.ReadReport(t, outside+"/report")
		if !slices.Equal(kinds, []string{"started", "stopping", "finished"}) || r.Reason != report.Timeout || *r.Signal != "SIGINT" ||
			(r.Sandbox != nil) != strings.Contains(flags, "sandbox") {
			t.Errorf("events %v, report %s", kinds, testbed.Read(t, outside+"/report"))
		}
	})
}

func TestTimelineAndSummary(t *testing.T) {
	inEach(t, func(t *testing.T, u *user, flags string) {
		outside := testbed.Dir(t)
		u.must("start --name job --empty" + flags)
		for range 2 {
			u.contain("exec --cpu-time 100ms --timeline "+outside+"/t.json --summary "+outside+"/summary job", u.Argv("spin 100s")...)
		}
		summary, trace := testbed.Read(t, outside+"/summary"), testbed.Read(t, outside+"/t.json")
		if strings.Count(summary, "used up its CPU time") != 2 || !strings.Contains(summary, "| `fixture` |") || !strings.Contains(trace, "fixture") || !json.Valid([]byte(trace)) {
			t.Errorf("the summary is %s\nand the timeline %s", summary, trace)
		}
		if got, want := u.must("exec --summary "+outside+"/summary job ls /proc/self/fd"), u.must("exec job ls /proc/self/fd"); got != want {
			t.Errorf("the command has the descriptors %q, want %q", got, want)
		}
	})
}

func TestJobFromGo(t *testing.T) {
	for name, box := range map[string]*contain.Sandbox{"plain": nil, "sandbox": {}} {
		t.Run(name, func(t *testing.T) {
			o := testbed.Observe(t)
			testbed.WriteProgram(t, o.Path("only-in-job"), []byte("#!/bin/sh\necho found\n"))
			job := &contain.Cmd{Name: "go-" + name, Empty: true, Sandbox: box, Dir: o.Dir, Env: []string{"PATH=/usr/bin:/bin:" + o.Dir}}
			testbed.Check(t, job.Start())
			t.Cleanup(func() { _ = job.Process.Kill() })
			in := func(name string, args ...string) *contain.Cmd {
				cmd := contain.CommandContext(testbed.Context(t), name, args...)
				cmd.Job = job.Name
				return cmd
			}

			var many sync.WaitGroup
			for i := range 12 {
				many.Go(func() {
					cmd := in("sh", "-c", `echo $N $(cat) $(only-in-job)`)
					cmd.Env, cmd.Stdin, cmd.PTY = append(cmd.Environ(), "N="+strconv.Itoa(i)), strings.NewReader("in\n"), i%2 == 0
					if out, err := cmd.Output(); err != nil || strings.TrimSpace(string(out)) != fmt.Sprint(i, " in found") {
						t.Errorf("command %d: %q, %v", i, out, err)
					}
				})
			}
			many.Wait()
			testbed.Check(t, in("only-in-job").Run())
			if err := in("nowhere").Run(); !errors.Is(err, contain.ErrNotFound) {
				t.Errorf("a missing program: %v", err)
			}

			var out bytes.Buffer
			kept := in("sh", "-c", `echo now; (until test -e go; do sleep 0.01; done; echo later; touch wrote; exec sleep 100) &`)
			kept.Leftovers, kept.Linger, kept.Stdout, kept.Timeout = contain.KeepLeftovers, contain.NoLinger, &out, time.Minute
			if err := kept.Run(); err != nil || !kept.Result.Kept || out.String() != "now\n" {
				t.Fatalf("keeping leftovers: %v, %q", err, &out)
			}
			o.Tell("go")
			testbed.Await(t, "a leftover to write", func() bool { return o.Has("wrote") })

			running := in("sleep", "100")
			testbed.Check(t, running.Start())
			leader := o.Watch("leader", running.Process.Pid)
			if comm := testbed.Read(t, fmt.Sprintf("/proc/%d/comm", leader.PID)); comm != "sleep" {
				t.Errorf("Process.Pid is that of %s", comm)
			}
			w, err := named.Inspect(t.Context(), job.Name)
			testbed.Check(t, err)
			for _, p := range w.Processes {
				o.Watch(p.Name, p.PID)
			}
			testbed.Check(t, job.Process.Stop())
			if err := testbed.Within(t, "the job", job.Wait); err != nil || job.Result.LeftoverCount != 2 || job.Result.Killed {
				t.Errorf("the job ended with %v, and the leftovers %v", err, job.Result.Leftovers)
			}
			o.AssertGone()
			if err := running.Wait(); !errors.Is(err, contain.ErrLeaseLost) {
				t.Errorf("a command whose job ended: %v", err)
			}
			job.Name = "missing"
			if err := in("true").Run(); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("a missing job: %v", err)
			}
		})
	}
}

func TestEmptyJobEndsByItself(t *testing.T) {
	inEach(t, func(t *testing.T, u *user, flags string) {
		stop := u.Play("publish owner hang")
		u.must("start --name leased --empty --lease-pid " + strconv.Itoa(u.Await("owner").PID) + flags)
		u.must("start --name timed --empty --timeout 50ms" + flags)
		u.must("exec leased true")
		stop()
		if leased, timed := u.contain("wait leased"), u.contain("wait timed"); leased.status != 125 || !strings.Contains(leased.errOut, "lease_lost") || timed.status != 124 {
			t.Errorf("got %+v and %+v", leased, timed)
		}
	})
}
