package promise

import (
	"syscall"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// Under hidepid=2 a process that is not dumpable is hidden from its own user.
func TestHiddenProcessesAreEnded(t *testing.T) {
	t.Parallel()
	testbed.NeedMounts(t)
	// Nothing here resists the stop signal, so a kill means that it was never sent.
	const flags = " --report report --grace 15s"
	wantReport := func(s *shell, reason report.Reason) report.Report {
		s.t.Helper()
		s.AssertGone()
		result := testbed.ReadReport(s.t, s.Path("report"))
		if result.Reason != reason || result.Killed || result.SurvivorCount > 0 || result.Error != nil {
			s.t.Errorf("want reason %s, and no kill, survivor or error: %s", reason, testbed.Read(s.t, s.Path("report")))
		}
		return result
	}
	for name, test := range map[string]func(*shell){
		"leftover": func(s *shell) {
			run := s.begin("run --leftovers fail"+flags, "daemon [ undumpable publish agent hang ] await exit")
			s.Await("agent")
			s.Tell("exit")
			run.want(123)
			if result := wantReport(s, report.Exit); result.LeftoverCount != 1 {
				s.t.Errorf("%d leftovers were counted, want 1", result.LeftoverCount)
			}
		},
		"leftovers_beneath_each_other": func(s *shell) {
			run := s.begin("run --leftovers fail --grace 100ms",
				"daemon [ undumpable ignore TERM detached [ detached [ publish third hang ] publish second hang ] publish first hang ] await exit")
			s.Await("first")
			s.Await("second")
			s.Await("third")
			s.Tell("exit")
			run.want(123)
			s.AssertGone()
		},
		"timeout": func(s *shell) {
			run := s.begin("run --timeout "+testbed.Margin.String()+flags, "undumpable publish leader hang")
			s.Await("leader")
			run.want(124)
			wantReport(s, report.Timeout)
		},
		"term": func(s *shell) {
			run := s.begin("run"+flags, "undumpable publish leader hang")
			s.Await("leader")
			run.process().Signal(syscall.SIGTERM)
			run.want(-int(syscall.SIGTERM))
			wantReport(s, report.Canceled)
		},
		"signal_for_the_leader": func(s *shell) {
			run := s.begin("run"+flags, "undumpable on USR1 [ exit 7 ] publish leader hang")
			s.Await("leader")
			run.process().Signal(syscall.SIGUSR1)
			run.want(7)
			wantReport(s, report.Exit)
		},
		"stop": func(s *shell) {
			s.ok("start --name a"+flags, "undumpable publish leader hang")
			s.Await("leader")
			s.ok("stop a", "")
			wantReport(s, report.Canceled)
		},
		"supervisor_killed": func(s *shell) {
			run := s.begin("run", "undumpable daemon [ publish agent hang ] publish leader hang")
			s.Await("agent")
			s.Supervisor(s.Await("leader").PID).Kill()
			run.want(125)
			s.AssertGone()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onEachBackend(t, testbed.HidePIDs, func(_ *testing.T, s *shell, _ *testbed.Account) { test(s) })
		})
	}
}
