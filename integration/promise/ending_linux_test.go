package promise

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// Waiting for a port has the members listed again and again, and so many of
// them do not fit into a socket's buffer.
func TestDeadlineFiresWhileTheHostIsStoppedMidAnswer(t *testing.T) {
	t.Parallel()
	s := newShell(t).inCgroup()
	start := s.begin("start --name a --ready-port 1 --grace 0 --timeout "+(4*testbed.Margin).String(), "sleepers 3300 publish leader hang")
	leader := s.Await("leader")
	host, supervisor := start.process(), testbed.Observe(t).Supervisor(leader.PID)
	// A supervisor that works on while its host is stopped has a question to answer.
	for range 200 {
		host.Suspend(t)
		if !supervisor.Asleep() {
			break
		}
		host.Signal(syscall.SIGCONT)
		testbed.Await(t, "the host to take its next step", host.Asleep)
	}
	host.Suspend(t)
	if leader.Exited() {
		t.Fatal("the deadline came before the host was stopped")
	}
	testbed.Await(t, "the deadline to end the leader", leader.Gone)
	if !host.Suspended() {
		t.Error("the host was continued")
	}
	host.Signal(syscall.SIGCONT)
	start.want(124)
}

func TestNothingIsKilledOrKeptWhenNothingIsLeft(t *testing.T) {
	t.Parallel()
	onEachBackend(t, "", func(t *testing.T, s *shell, _ *testbed.Account) {
		for policy, runs := range map[string]int{"kill": 25, "fail": 25, "wait": 25, "keep": 250} { // the last has the narrowest race
			wrong := 0
			for range runs {
				s.ok("run --linger 0 --grace 0 --report report --leftovers "+policy+" -- true", "")
				if result := testbed.ReadReport(t, s.Path("report")); result.Killed || result.Kept || result.LeftoverCount > 0 {
					wrong++
				}
			}
			if wrong > 0 {
				t.Errorf("under %s, %d reports speak of a kill, of keeping or of leftovers", policy, wrong)
			}
		}
	})
}

func TestPausedTimeIsNotIdleTime(t *testing.T) {
	t.Parallel()
	const (
		limit = testbed.Margin
		pause = limit - 500*time.Millisecond // so that it is over when the limit is first looked at
	)
	for _, line := range []string{"run --idle-on output", "start --idle-on output", "start --idle-on cpu,io"} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			s, began := newShell(t).inCgroup(), time.Now()
			s.begin(line+" --name a --report report --idle-timeout "+limit.String(), "say working publish leader hang")
			s.Await("leader")
			s.ok("pause a", "")
			time.Sleep(pause) // time is the subject here
			s.ok("resume a", "")
			s.begin("wait a", "").want(124)
			s.AssertGone()
			// Only a lower bound, which a slow machine cannot break.
			if lived := time.Since(began); lived < limit+pause-limit/4 {
				t.Errorf("it was ended after %v, of which it was paused for %v", lived, pause)
			}
			if result := testbed.AwaitReport(t, s.Path("report")); result.Reason != report.Idle {
				t.Errorf("the reason is %s", result.Reason)
			}
		})
	}
}

func TestReportIsCompleteWhenStopReturns(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"stop x", "stop --kill x", "wait x"} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			for range 20 {
				s := newShell(t)
				run := s.begin("run --name x --report report --events events", "publish leader await exit")
				s.Await("leader")
				client := s.begin(line, "")
				if line == "wait x" {
					testbed.Await(t, "the client to be waiting", client.process().Asleep)
					s.Tell("exit")
				}
				testbed.Receive(t, "contain "+line, client.done)
				result, events := testbed.ReadReport(t, s.Path("report")), testbed.Read(t, s.Path("events"))
				var last report.Event
				if err := json.Unmarshal([]byte(events[strings.LastIndex(events, "\n")+1:]), &last); err != nil ||
					last.Kind != report.EventFinished || last.Report.Reason != result.Reason {
					t.Fatalf("the reason is %s, and the events are:\n%s", result.Reason, events)
				}
				client.want(0)
				s.AssertGone()
				run.wait()
			}
		})
	}
}

func TestWhatWasKeptEndsWithItsLease(t *testing.T) {
	t.Parallel()
	const script = "daemon [ publish kept hang ] await exit"
	for name, lease := range map[string]func(*shell) (run *call, end func()){
		"pid": func(s *shell) (*call, func()) {
			owner := testbed.Observe(s.t)
			end := owner.Play("publish owner hang")
			return s.command("run --leftovers keep --lease-pid "+strconv.Itoa(owner.Await("owner").PID), script), end
		},
		"fd": func(s *shell) (*call, func()) {
			theirs, ours, err := os.Pipe()
			testbed.Check(s.t, err)
			s.t.Cleanup(func() { theirs.Close(); ours.Close() })
			run := s.command("run --leftovers keep --lease-fd 3", script)
			run.cmd.ExtraFiles = []*os.File{theirs}
			return run, func() { ours.Close() }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onEachBackend(t, "", func(t *testing.T, s *shell, _ *testbed.Account) {
				run, end := lease(s)
				run.start()
				kept := s.Await("kept")
				s.Tell("exit")
				run.want(0)
				if kept.Exited() {
					t.Fatal("it was not kept")
				}
				end()
				s.AwaitGone()
			})
		})
	}
}

// The report's reader holds the supervisor up after the summary, and before the last event.
func TestAResultIsWrittenOnce(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"run", "start --name x"} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			s := newShell(t)
			testbed.Check(t, syscall.Mkfifo(s.Path("report"), 0o666))
			full, err := syscall.Open(s.Path("report"), syscall.O_RDWR|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
			testbed.Check(t, err)
			defer syscall.Close(full)
			for err == nil {
				_, err = syscall.Write(full, make([]byte, 4096))
			}
			run := s.begin(line+" --summary summary --report report --events events", "publish leader await exit exit 7")
			leader, err := procfs.ReadStat(s.Await("leader").PID)
			testbed.Check(t, err)
			supervisor := testbed.Observe(t).Watch("supervisor", leader.Parent)
			if line != "run" {
				run.want(0)
				run = s.begin("wait x", "")
			}
			s.Tell("exit")
			testbed.Await(t, "the summary", func() bool { return testbed.Read(t, s.Path("summary")) != "" })
			supervisor.Kill()
			run.wait()
			summary, events := testbed.Read(t, s.Path("summary")), testbed.Read(t, s.Path("events"))
			if strings.Count(summary, "###") != 1 || strings.Count(events, `"finished"`) != 1 || !strings.Contains(events, `"exit_code":7`) {
				t.Errorf("the summary is:\n%s\nand the events are:\n%s", summary, events)
			}
		})
	}
}
