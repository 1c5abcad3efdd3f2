package release

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// upgraded has today's command act on what the release's has started.
func upgraded(t *testing.T, test func(s scene, released, today version)) {
	released, today := versions(t)
	test(newScene(t), released, today)
}

// listed returns the one workload that ps shows.
func (s scene) listed(v version, state named.State) named.Workload {
	s.t.Helper()
	all := decode[struct{ Workloads []named.Workload }](s.t, s.contain(v, 0, "ps --all --json")).Workloads
	if len(all) != 1 || all[0].State != state || (all[0].Error != nil && state != named.Lost) {
		s.t.Fatalf("want one workload that is %s; ps shows %s", state, s.contain(v, 0, "ps --all --json"))
	}
	return all[0]
}

func (s scene) awaitLog(v version, want string) {
	s.t.Helper()
	testbed.Await(s.t, fmt.Sprintf("the log to be %q", want), func() bool { return s.contain(v, 0, "logs web") == want })
}

func TestLiveWorkload(t *testing.T) {
	upgraded(t, func(s scene, released, today version) {
		t, parent := s.t, testbed.Cgroup(s.t)
		argv := s.Argv("on TERM [ say bye exit 7 ] detached [ publish escapee hang ] listen web publish leader say one warn two hang")
		s.contain(released, 0, "start --name web --ready-log two --report report --cgroup-parent "+string(parent)+" --", argv...)
		leader, escapee := s.Await("leader"), s.Await("escapee")
		supervisor := newScene(t).Supervisor(leader.PID)

		w := s.listed(today, named.Running)
		equal(t, "the workload", fmt.Sprint(w.Name, w.Command, w.Backend), fmt.Sprint("web", argv, report.Cgroup))
		equal(t, "its ports", fmt.Sprint(w.Ports), "["+testbed.Read(t, s.Path("web.port"))+"]")
		if w.PID == nil || *w.PID != leader.PID || w.Started == nil || w.CPU == nil || w.Memory == nil {
			t.Errorf("a figure is missing from %+v", w)
		}
		tree := decode[named.Workload](t, s.contain(today, 0, "tree --json web"))
		equal(t, "its processes", fmt.Sprint(pids(tree.Processes)), fmt.Sprint([]int{leader.PID, escapee.PID}))
		s.awaitLog(today, "one\ntwo\n")
		equal(t, "the log's tail", s.contain(today, 0, "logs --tail 1 web"), "two\n")

		s.contain(today, 125, "start --name web --", s.Argv("touch intruder")...)
		equal(t, "a second workload took the name", s.Has("intruder"), false)
		s.contain(today, 0, "gc --older-than 0 --cgroup-parent", string(parent))
		equal(t, "gc ended a workload that has its owner", leader.Exited(), false)

		group, err := cgroup.Of(leader.PID)
		testbed.Check(t, err)
		frozen := func() bool { return strings.Contains(testbed.Read(t, group.File("cgroup.events")), "frozen 1") }
		s.contain(today, 0, "pause web")
		testbed.Await(t, "the cgroup to freeze", frozen)
		s.listed(today, named.Paused)
		s.contain(today, 0, "resume web")
		equal(t, "frozen after resume", frozen(), false)
		s.listed(today, named.Running)

		s.contain(today, 0, "stop web")
		s.AssertGone()
		equal(t, "the reason", testbed.ReadReport(t, s.Path("report")).Reason, report.Canceled)
		s.contain(today, 7, "wait web")
		equal(t, "the log", s.contain(today, 0, "logs web"), "one\ntwo\nbye\n")
		testbed.Await(t, "the supervisor to exit", supervisor.Exited)
	})
}

func TestFollowAndWait(t *testing.T) {
	upgraded(t, func(s scene, released, today version) {
		s.contain(released, 0, "start --name web --", s.Argv("publish leader say one await go say two exit 5")...)
		s.Await("leader")
		wait, follow := s.command(today.contain, "wait", "web"), s.command(today.contain, "logs", "-f", "web")
		pipe, err := follow.StdoutPipe()
		testbed.Check(s.t, err)
		testbed.Start(s.t, wait)
		testbed.Start(s.t, follow)
		log := bufio.NewReader(pipe) // the command's context bounds these reads
		first, _ := log.ReadString('\n')
		s.Tell("go")
		rest, _ := io.ReadAll(log)
		equal(s.t, "the log", first+string(rest), "one\ntwo\n")
		testbed.Check(s.t, follow.Wait())
		testbed.WantError(s.t, wait.Wait(), "exit status 5")
		s.AssertGone()
	})
}

func TestKillWorkload(t *testing.T) {
	upgraded(t, func(s scene, released, today version) {
		s.contain(released, 0, "start --name web --grace 1h --backend subreaper --", s.Argv("ignore TERM publish leader hang")...)
		s.Await("leader")
		s.contain(today, 125, "pause web") // which needs a cgroup
		s.contain(today, 0, "stop --kill web")
		s.AssertGone()
		equal(s.t, "killed", decode[report.Report](s.t, s.contain(today, 137, "wait --json web")).Killed, true)
	})
}

func TestEndedWorkload(t *testing.T) {
	upgraded(t, func(s scene, released, today version) {
		t := s.t
		// There is enough output for the log to drop some.
		s.contain(released, 0, "start --name web --leftovers fail --log-limit 64K --",
			s.Argv("flood 200000 say last child [ publish leftover hang ] await go")...)
		leftover := s.Await("leftover")
		s.Tell("go")
		result := decode[report.Report](t, s.contain(released, 123, "wait --json web"))
		log := s.contain(released, 0, "logs web")
		if !strings.HasSuffix(log, "abcde\nlast\n") || len(log) < 32<<10 || len(log) > 64<<10 {
			t.Fatalf("the log has %d bytes, and ends in %q", len(log), log[max(0, len(log)-20):])
		}

		equal(t, "the log is the same", s.contain(today, 0, "logs web") == log, true)
		w := s.listed(today, named.Ended)
		if w.Report == nil || w.Started == nil || w.Ended == nil || !w.FailLeftovers {
			t.Fatalf("a part of the record is missing from %+v", w)
		}
		for _, got := range []report.Report{*w.Report, decode[report.Report](t, s.contain(today, 123, "wait --json web"))} {
			equal(t, "the report", summary(got), summary(result))
			equal(t, "the leftover is named", slices.Contains(pids(got.Leftovers), leftover.PID), true)
		}
		s.contain(today, 0, "stop web")

		s.contain(today, 0, "start --name web --", s.Argv("say again")...)
		s.contain(today, 0, "wait web")
		equal(t, "the log of the name's next workload", s.contain(today, 0, "logs web"), "again\n")
		s.contain(today, 0, "gc --older-than 0 --cgroup-parent", string(testbed.Cgroup(t)))
		s.contain(today, 125, "logs web")
	})
}

func TestLostWorkload(t *testing.T) {
	released, today := versions(t)
	for _, starter := range []version{released, today} {
		for name, words := range map[string]string{"stop": "stop web", "gc": "gc --cgroup-parent PARENT"} {
			t.Run(name+"_started_by_"+starter.name, func(t *testing.T) {
				s, parent := newScene(t), string(testbed.Cgroup(t))
				s.contain(starter, 0, "start --name web --cgroup-parent "+parent+" --", s.Argv("publish leader hang")...)
				leader := s.Await("leader")
				group, err := cgroup.Of(leader.PID)
				testbed.Check(t, err)
				supervisor := s.Supervisor(leader.PID)
				stat, err := procfs.ReadStat(supervisor.PID)
				testbed.Check(t, err)
				// Keeper and supervisor each end the workload if the other dies. Not every release has a keeper.
				if above, err := procfs.ReadStat(stat.Parent); err == nil && above.Name == "contain-keeper" {
					keeper := s.Watch("keeper", stat.Parent)
					keeper.Suspend(t)
					supervisor.Kill()
					keeper.Kill()
					testbed.Await(t, "the keeper to die", keeper.Exited)
				} else {
					supervisor.Kill()
				}
				testbed.Await(t, "the supervisor to die", supervisor.Exited)
				s.listed(today, named.Lost)
				equal(t, "the leader is dead too soon", leader.Exited(), false)
				s.contain(today, 0, strings.Replace(words, "PARENT", parent, 1))
				equal(t, "the leader is dead", leader.Exited(), true)
				s.removed(string(group))
			})
		}
	}
}

func TestOverlay(t *testing.T) {
	upgraded(t, func(s scene, released, today version) {
		for _, p := range contain.Protections() {
			if !p.Available {
				testbed.Skip(t, "needs the sandbox's protection "+p.Name+": "+p.Detail)
			}
		}
		work := testbed.Dir(t)
		for _, name := range []string{"edited", "deleted"} {
			testbed.Check(t, os.WriteFile(work+"/"+name, []byte("old\n"), 0o644))
		}
		s.cwd = work
		const run = "run --sandbox --overlay try -- sh -c"
		s.contain(released, 0, run, "echo new >edited; rm deleted; mkdir dir; echo added >dir/added")
		diff := s.contain(today, 0, "diff try")
		equal(t, "the diff", diff, s.contain(released, 0, "diff try"))
		equal(t, "the diff names a change", strings.Contains(diff, "dir/added"), true)
		equal(t, "what a later run sees", s.contain(today, 0, run, "cat edited dir/added; ls"), "new\nadded\ndir\nedited\n")
		equal(t, "the real file", testbed.Read(t, work+"/edited"), "old")
		s.contain(today, 0, "apply try")
		equal(t, "the files", testbed.Read(t, work+"/edited")+" "+testbed.Read(t, work+"/dir/added"), "new added")
		s.removed(work + "/deleted")
	})
}

// A host and a supervisor of different versions of the protocol run nothing, and say why.
func TestOtherProtocolIsRefused(t *testing.T) {
	upgraded(t, func(s scene, released, today version) {
		refused := func(what string, cmd *exec.Cmd) {
			if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), "version") || s.Has("ran") {
				t.Errorf("%s: it ran: %t; it said: %s", what, s.Has("ran"), out)
			}
		}
		touch := s.Argv("touch ran")
		refused("the release as Supervisor", s.command(today.host, append([]string{released.contain}, touch...)...))
		refused("today's as the release's Supervisor", s.command(released.host, append([]string{today.contain}, touch...)...))
		s.contain(released, 0, "start --name job --empty --lease-pid", strconv.Itoa(os.Getpid()))
		refused("exec in the release's job", s.command(today.contain, append([]string{"exec", "job"}, touch...)...))
		s.contain(today, 0, "stop job")
	})
}

func (s scene) removed(path string) {
	s.t.Helper()
	if _, err := os.Lstat(path); !os.IsNotExist(err) {
		s.t.Errorf("%s is still there (%v)", path, err)
	}
}

func pids(processes []report.Process) (all []int) {
	for _, p := range processes {
		all = append(all, p.PID)
	}
	return all
}

// summary is what two accounts of one ending must agree on.
func summary(r report.Report) string {
	end := "unseen"
	if r.ExitCode != nil {
		end = fmt.Sprint(*r.ExitCode)
	} else if r.Signal != nil {
		end = *r.Signal
	}
	return fmt.Sprintf("%s on %s: %s, killed %t, leftovers %v, tree %v, wall %v", r.Reason, r.Backend, end, r.Killed, pids(r.Leftovers), pids(r.Tree), r.Wall)
}
