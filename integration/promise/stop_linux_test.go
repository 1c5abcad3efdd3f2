package promise

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

func (s *shell) deleteSocket() {
	s.t.Helper()
	sockets, _ := filepath.Glob(filepath.Join(s.state, "workloads", "*", "control"))
	if len(sockets) != 1 {
		s.t.Fatalf("the sockets are %v", sockets)
	}
	testbed.Check(s.t, os.Remove(sockets[0]))
}

func TestStopReachesASupervisorThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	const script = "call [ daemon [ ignore TERM publish escapee hang ] ] on TERM [ touch graceful exit 0 ] publish leader hang"
	for _, test := range []struct {
		name, start, stop string
		stopped, deleted  bool
	}{
		{"stop/stopped", "start --grace 3s", "stop a", true, false},
		{"stop/both", "start --grace 3s", "stop a", true, true},
		{"kill/stopped", "start --grace 1h", "stop --kill a", true, false},
		{"kill/deleted", "start --grace 1h", "stop --kill a", false, true},
		{"kill/both", "start --grace 1h", "stop --kill --all", true, true},
		{"kill/both_with_a_host", "run --grace 1h", "stop --kill a", true, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			onEachBackend(t, "", func(t *testing.T, s *shell, _ *testbed.Account) {
				host := s.begin(test.start+" --name a", script)
				s.Await("escapee")
				supervisor := testbed.Observe(t).Supervisor(s.Await("leader").PID)
				if strings.HasPrefix(test.start, "start") {
					host.want(0)
				} else {
					s.ok("tree a", "")
					host.process().Suspend(t) // or it would continue its supervisor
				}
				if test.stopped {
					supervisor.Suspend(t)
				}
				if test.deleted {
					s.deleteSocket()
				}
				if test.deleted && strings.HasPrefix(test.start, "run") {
					s.begin("stop a", "").want(125).wantOneLine("can only be killed")
					if test.stopped { // which that may have undone
						supervisor.Suspend(t)
					}
				}
				s.ok(test.stop, "")
				s.AssertGone()
				if want := test.stop == "stop a"; s.Has("graceful") != want {
					t.Errorf("it got its stop signal: %t, want %t", !want, want)
				}
				host.cmd.Process.Signal(syscall.SIGCONT)
				host.wait()
				s.ok("start --name a", "exit 0") // the name is free
				s.ok("wait a", "")
			})
		})
	}
}

func TestKillNeedsNoWorkingSupervisor(t *testing.T) {
	t.Parallel()
	freezer, s := testbed.Cgroup(t), newShell(t).inCgroup()
	s.ok("start --name a", "daemon [ publish escapee hang ] publish leader hang")
	escapee, leader := s.Await("escapee"), s.Await("leader")
	supervisor := s.Supervisor(leader.PID)
	testbed.Check(t, freezer.Add(supervisor.PID))
	testbed.Check(t, freezer.Freeze(testbed.Context(t)))
	s.ok("stop --kill a", "")
	if !escapee.Exited() || !leader.Exited() { // with no supervisor, reaping is up to init
		t.Error("the workload lives")
	}
	testbed.Await(t, "the supervisor to die", supervisor.Exited)
}

func TestKillFindsASupervisorThatTheRecordDoesNotName(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"--backend pgroup", "--backend subreaper", "--backend subreaper --pid-namespace"} {
		t.Run(flags, func(t *testing.T) {
			if strings.Contains(flags, "--pid-namespace") {
				testbed.NeedMounts(t)
			}
			s, account := newShell(t), testbed.NewAccount(t)
			s.state, s.prepare = account.StateDir(), func(cmd *exec.Cmd) { account.Run(cmd, "") }
			s.ok("start --name a --ready-log up "+flags, "detached [ detached [ say up hang ] hang ] hang")
			workload := slices.DeleteFunc(account.Processes(), func(p procfs.Stat) bool { return p.Name != "fixture" })
			if len(workload) != 3 {
				t.Fatalf("the workload is %v", workload)
			}
			var held []*testbed.Process
			for _, p := range workload {
				held = append(held, s.Watch(p.Name, p.PID))
			}
			// The first release did not record the supervisor.
			records, _ := filepath.Glob(filepath.Join(s.state, "workloads", "*", "record"))
			record := testbed.Read(t, records[0])
			older := regexp.MustCompile(`,"supervisor":{[^}]*}`).ReplaceAllString(record, "")
			if older == record {
				t.Fatalf("no supervisor is named in %s", record)
			}
			testbed.Check(t, os.WriteFile(records[0], []byte(older), 0o600))
			s.deleteSocket()
			s.ok("stop --kill a", "")
			if slices.ContainsFunc(held, func(p *testbed.Process) bool { return !p.Exited() }) {
				t.Error("the workload lives")
			}
		})
	}
}
