package promise

import (
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestClientsCannotHoldUpTheEnding(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		flags, command string
		status         int
	}{
		"timeout": {flags: "--timeout " + testbed.Margin.String(), status: 124},
		"stop":    {command: "stop a", status: 128 + int(syscall.SIGTERM)},
		"kill":    {command: "stop --kill a", status: 128 + int(syscall.SIGKILL)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onEachBackend(t, "ulimit -n 64", func(t *testing.T, s *shell, _ *testbed.Account) {
				s.ok("start --name a "+test.flags, "detached [ publish escapee hang ] publish leader hang")
				s.Await("escapee")
				s.Await("leader")
				var clients []*call
				for range 70 {
					clients = append(clients, s.begin("wait a", ""))
				}
				if test.command != "" {
					for _, client := range clients {
						testbed.Await(t, "a client to be waiting", client.process().Asleep)
					}
					s.ok(test.command, "")
					s.AssertGone()
				}
				clients[0].wait()
				s.AssertGone()
				for _, client := range clients {
					client.want(test.status)
				}
			})
		})
	}
}

// The tests under systemd do the same with a limit on a cgroup's tasks.
func TestEndingNeedsNoNewThread(t *testing.T) {
	const script = "crowded child [ exhaust 200 full hang ] publish leader hang"
	end := func(t *testing.T, s *shell, account *testbed.Account, flags string, reason report.Reason, status int) {
		run := s.begin("run --report report --grace 1s "+flags, script)
		s.Await("leader")
		testbed.Await(t, "the workload to reach the limit", func() bool { return s.Has("full") })
		if reason == report.Canceled {
			run.process().Signal(syscall.SIGTERM)
		}
		run.wait()
		wantNothingLeft(t, account)
		run.want(status)
		if result := testbed.ReadReport(t, s.Path("report")); result.Reason != reason || result.Error != nil {
			t.Errorf("want reason %s and no error: %s", reason, testbed.Read(t, s.Path("report")))
		}
	}
	testbed.NeedRoot(t)
	testbed.Contain(t)
	testbed.Busy(t)
	t.Run("timeout", func(t *testing.T) {
		onEachBackend(t, "pin ulimit -u 60", func(t *testing.T, s *shell, account *testbed.Account) {
			end(t, s, account, "--timeout "+testbed.Margin.String(), report.Timeout, 124)
		})
	})
	for range 3 {
		t.Run("term", func(t *testing.T) {
			onEachBackend(t, "pin ulimit -u 60", func(t *testing.T, s *shell, account *testbed.Account) {
				end(t, s, account, "", report.Canceled, -int(syscall.SIGTERM))
			})
		})
	}
}

// Whether a storm has every task at the moment that a thread is wanted is chance. Here none can be had at all.
func TestEveryKindEndsWithTheThreadsThatItHas(t *testing.T) {
	testbed.NeedPrograms(t, "prlimit")
	t.Parallel()
	for _, flags := range []string{
		"--backend subreaper", "--backend cgroup", "--backend pgroup", "--leftovers keep", "--name a", "--idle-timeout 1h", "--pty", "--pid-namespace", "--timeline timeline.json",
	} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			s, account := newShell(t), testbed.NewAccount(t)
			account.Delegate()
			s.state, s.prepare = account.StateDir(), func(cmd *exec.Cmd) { account.Run(cmd, "ulimit -u 200") }
			run := s.begin("run --report report --grace 30ms "+flags, "ignore TERM sleepers 10 touch ready await exit")
			testbed.Await(t, "the workload to be ready", func() bool { return s.Has("ready") })
			helpers := slices.DeleteFunc(account.Processes(), func(p procfs.Stat) bool { return p.Name != "contain-super" })
			if len(helpers) != 1 {
				t.Fatalf("want one supervisor: %v", helpers)
			}
			testbed.Check(t, account.Run(exec.Command("prlimit", "--nproc=1", "--pid", strconv.Itoa(helpers[0].PID)), "").Run())

			kept := flags == "--leftovers keep"
			if kept {
				s.Tell("exit")
			} else {
				run.process().Signal(syscall.SIGTERM)
			}
			run.wait()
			if result := testbed.ReadReport(t, s.Path("report")); result.Error != nil || result.Kept != kept || result.Killed == kept {
				t.Errorf("it did not end as asked: %s", testbed.Read(t, s.Path("report")))
			}
		})
	}
}

// wantNothingLeft checks that at this instant the account has no process, dead or alive.
func wantNothingLeft(t *testing.T, account *testbed.Account) {
	t.Helper()
	if left := account.Processes(); len(left) > 0 {
		t.Errorf("%d processes are left, such as %s (pid %d) in state %c", len(left), left[0].Name, left[0].PID, left[0].State)
	}
}
