package release

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/contain/contain"
	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// These tests make a host and a supervisor of different versions exchange every
// kind of message of the lease protocol.

const (
	family  = "detached [ publish escapee hang ] publish leader "
	stopped = "started stopping finished"
	short   = 200 * time.Millisecond
)

func TestExit(t *testing.T) {
	for _, backend := range []report.Backend{report.Cgroup, report.Subreaper, report.Pgroup} {
		t.Run(string(backend), func(t *testing.T) {
			eachHost(t, func(t *testing.T, h *host) {
				order := h.recorded(Fields{"Backend": backend})
				if backend == report.Cgroup {
					order.Fields["CgroupParent"] = testbed.Cgroup(t)
				}
				_, supervisor := h.start(family+"say out warn err await go exit 3", order)
				escapee := h.Await("escapee")
				h.Tell("go")
				if backend == report.Pgroup { // it leaves orphans for init to reap
					h.AwaitGone()
				}
				e := h.wait(report.Exit, "exit status 3")
				equal(t, "the output", e.Stdout+"|"+e.Stderr, "out\n|err\n")
				equal(t, "the back end", e.Backend, backend)
				equal(t, "the leftovers", fmt.Sprint(pids(e.Leftovers), e.LeftoverCount), fmt.Sprint([]int{escapee.PID}, 1))
				equal(t, "escapees were held", e.Guarantees.EscapeesHeld, backend != report.Pgroup)
				equal(t, "the supervisor is reaped", supervisor.Gone(), true)
				if e.MaxRSS == 0 || e.Wall == nil || e.ExitCode == nil || (e.Usage.CPUUser == nil && backend != report.Pgroup) {
					t.Errorf("a figure is missing: the peak is %d, and the result %s", e.MaxRSS, e.Result)
				}
				h.expectRecord(e.Report, stopped)
			})
		})
	}
}

func TestLeaderInheritsWhatItIsGiven(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		const script = `read -r line; echo "$line $1 $WORD $(pwd -P)"; echo extra >&3; read -r _ _ _ _ _ session _ </proc/$$/stat; [ $session = $$ ]`
		h.do(Order{Op: Start, Argv: []string{"sh", "-c", script, "sh", "argument"}, Stdin: "input\n", ExtraPath: h.Path("extra"),
			Fields: Fields{"Dir": "/proc", "Env": []string{"WORD=variable"}, "SysProcAttr": Fields{"Setsid": true}}})
		equal(t, "the output", h.wait(report.Exit, success).Stdout, "input argument variable /proc\n")
		equal(t, "the extra file", testbed.Read(t, h.Path("extra")), "extra")
	})
}

func TestStartFailure(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		h.Tell("not-executable")
		order := h.recorded(Fields{})
		order.Op, order.Argv = Start, []string{h.Path("not-executable")}
		e := h.ended(h.try(order), report.StartFailed, "ErrPermission")
		equal(t, "the error", e.Reply.Error, "fork/exec "+h.Path("not-executable")+": permission denied")
		h.expectRecord(e.Report, "finished")
	})
}

func TestTimeoutWhileTheHostIsStopped(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		leader, _ := h.start("ignore TERM "+family+"hang", h.recorded(Fields{"Timeout": testbed.Margin, "Grace": short}))
		escapee := h.Await("escapee")
		testbed.Check(t, h.cmd.Process.Signal(syscall.SIGSTOP))
		h.AwaitGone()
		testbed.Check(t, h.cmd.Process.Signal(syscall.SIGCONT))
		e := h.wait(report.Timeout, killed, "ErrTimeout")
		equal(t, "the tree", fmt.Sprint(pids(e.Tree), e.Killed), fmt.Sprint([]int{leader.PID, escapee.PID}, true))
		h.expectRecord(e.Report, "started stopping killed finished")
	})
}

func TestIdleTimeout(t *testing.T) {
	// Each is active, in one way, for longer than the timeout.
	for name, c := range map[string]struct {
		on   contain.Activity
		step string
	}{
		"output": {contain.OnOutput, "say tick"},
		"cpu":    {contain.OnCPU, "spin 40ms"},
		"io":     {contain.OnIO, "touch file say tick"},
	} {
		t.Run(name, func(t *testing.T) {
			eachHost(t, func(t *testing.T, h *host) {
				script := fmt.Sprintf("publish leader repeat 16 [ %s pause %v ] touch done hang", c.step, testbed.Margin/12)
				leader, _ := h.start(script, h.recorded(Fields{"IdleTimeout": testbed.Margin, "IdleOn": c.on}))
				e := h.wait(report.Idle, terminated, "ErrIdle")
				equal(t, "it had finished its work", h.Has("done"), true)
				equal(t, "the tree", fmt.Sprint(pids(e.Tree)), fmt.Sprint([]int{leader.PID}))
				h.expectRecord(e.Report, stopped)
			})
		})
	}
}

func TestCPUTime(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		h.start("publish leader await go spin 1m", Order{Fields: Fields{"CPUTime": 2 * short}})
		h.Tell("go")
		e := h.wait(report.CPUTime, terminated, "ErrCPUTime")
		equal(t, "limits were enforced", e.Guarantees.LimitsEnforced, true)
	})
}

func TestSignal(t *testing.T) {
	eachHost(t, func(_ *testing.T, h *host) {
		h.start(family+"hang", Order{})
		h.Await("escapee")
		h.do(Order{Op: Signal, Signal: syscall.SIGKILL})
		h.wait(report.Signal, killed)
	})
}

func TestStopLeaderFirst(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		h.start("child [ on USR1 [ say child exit 0 ] publish child hang ] on USR1 [ pause 200ms say leader exit 4 ] publish leader hang",
			Order{StopSignal: syscall.SIGUSR1, Fields: Fields{"StopTarget": contain.StopLeader, "Grace": time.Hour}})
		h.Await("child")
		h.do(Order{Op: Stop})
		equal(t, "the order of the exits", h.wait(report.Canceled, "exit status 4").Stdout, "leader\nchild\n")
	})
}

func TestKill(t *testing.T) {
	eachHost(t, func(_ *testing.T, h *host) {
		h.start(family+"hang", Order{Fields: Fields{"Grace": time.Hour}})
		h.Await("escapee")
		h.do(Order{Op: Kill})
		h.wait(report.Canceled, killed)
	})
}

func TestCancel(t *testing.T) {
	eachHost(t, func(_ *testing.T, h *host) {
		h.start("publish leader hang", Order{})
		h.do(Order{Op: Cancel})
		h.wait(report.Canceled, terminated, "Canceled")

		// With a Cancel of the host's own, the supervisor only notes the cause.
		h.start("on USR1 [ exit 6 ] publish leader hang", Order{CancelSignal: syscall.SIGUSR1})
		h.do(Order{Op: Cancel})
		h.wait(report.Canceled, "exit status 6", "Canceled")
	})
}

func TestWriterThatFailsBreaksThePipe(t *testing.T) {
	eachHost(t, func(_ *testing.T, h *host) {
		h.start("publish leader await go flood 100000000", Order{StdoutFails: true})
		h.Tell("go")
		e := h.try(Order{Op: Wait})
		equal(h.t, "the leader's end", e.State, "signal: broken pipe")
		h.AssertGone()
	})
}

func TestLeftoversFailOrAreWaitedFor(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		h.start(family+"await go", Order{Fields: Fields{"Leftovers": contain.FailLeftovers}})
		h.Await("escapee")
		h.Tell("go")
		h.wait(report.Exit, success, "ErrLeftovers")

		leader, _ := h.start("child [ await last pause 200ms say late ] publish leader await leave",
			Order{Fields: Fields{"Leftovers": contain.WaitLeftovers, "Linger": contain.NoLinger}})
		h.Tell("leave")
		testbed.Await(t, "the leader to exit", leader.Exited)
		h.Tell("last")
		equal(t, "the output", h.wait(report.Exit, success).Stdout, "late\n")
	})
}

func TestLeftoversAreKept(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		_, supervisor := h.start("detached [ publish kept await more flood 1000000 touch wrote hang ] publish leader await go",
			h.recorded(Fields{"Leftovers": contain.KeepLeftovers}))
		kept := h.Await("kept")
		h.Tell("go")
		e := h.ended(h.do(Order{Op: Wait}), report.Exit)
		equal(t, "what was kept", fmt.Sprint(e.Kept, pids(e.Leftovers)), fmt.Sprint(true, []int{kept.PID}))
		equal(t, "the report", summary(testbed.ReadReport(t, h.Path("report"))), summary(e.Report))
		h.die()
		h.Tell("more")
		testbed.Await(t, "the leftover to write with no host", func() bool { return h.Has("wrote") })
		h.contain(h.own, 0, "stop", h.listed(h.own, named.Running).Name)
		h.AssertGone()
		testbed.Await(t, "the supervisor to exit", supervisor.Exited)
	})
}

func TestHostIsKilled(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		// What it writes as it ends has no reader, and must not kill it.
		leader, supervisor := h.start("on TERM [ flood 1000000 touch wrote exit 0 ] "+family+"hang", h.recorded(Fields{
			"CgroupParent": testbed.Cgroup(t), "TempDirEnv": []string{"TMPDIR"}, "TempDirLink": h.Path("link"), "Grace": time.Hour,
		}))
		h.Await("escapee")
		leaf, err := cgroup.Of(leader.PID)
		testbed.Check(t, err)
		temporary, err := os.Readlink(h.Path("link"))
		testbed.Check(t, err)
		h.die()
		h.awaitRecord(supervisor, report.LeaseLost, stopped)
		equal(t, "it could write", h.Has("wrote"), true)
		for _, claimed := range []string{string(leaf.Parent()), temporary, h.Path("link")} {
			h.removed(claimed)
		}
	})
}

func TestSupervisorIsKilled(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		leader, supervisor := h.start(family+"hang", h.recorded(Fields{"CgroupParent": testbed.Cgroup(t)}))
		escapee := h.Await("escapee")
		supervisor.Kill()
		reply := h.try(Order{Op: Wait})
		equal(t, "the error", fmt.Sprint(reply.Is), "[ErrSupervisorLost]")
		equal(t, "all are dead", leader.Exited() && escapee.Exited(), true)
		equal(t, "the reason", testbed.ReadReport(t, h.Path("report")).Reason, report.SupervisorLost)
	})
}

func TestOtherLeases(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		owner := exec.Command(testbed.Fixture(t), h.Dir, "hang")
		testbed.Start(t, owner)
		h.start("publish leader hang", Order{Fields: Fields{"LeasePID": owner.Process.Pid}})
		testbed.Check(t, owner.Process.Kill())
		owner.Wait()
		h.wait(report.LeaseLost, terminated, "ErrLeaseLost")

		testbed.Check(t, syscall.Mkfifo(h.Path("lease"), 0o600))
		lease, err := os.OpenFile(h.Path("lease"), os.O_RDWR, 0)
		testbed.Check(t, err)
		defer lease.Close()
		h.start("publish leader hang", Order{LeasePath: h.Path("lease")})
		lease.Close()
		h.wait(report.LeaseLost, terminated, "ErrLeaseLost")
	})
}

func TestRelease(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		// The idle timeout makes the output a relay, and both pass to the supervisor.
		order := h.recorded(Fields{"IdleTimeout": testbed.Margin})
		order.StdoutPath = h.Path("output")
		_, supervisor := h.start("say before publish leader await go say after hang", order)
		h.do(Order{Op: Release})
		equal(t, "kept", h.ended(h.do(Order{Op: Wait}), "").Kept, true)
		h.die()
		h.Tell("go")
		h.awaitRecord(supervisor, report.Idle, stopped)
		equal(t, "the output", testbed.Read(t, h.Path("output")), "before\nafter")
	})
}

func TestPool(t *testing.T) {
	released, today := versions(t)
	h := newHost(t, released, today)
	var supervisors []int
	for status := range 3 {
		order := h.recorded(Fields{})
		order.Pooled = true
		_, supervisor := h.start(fmt.Sprintf("publish leader pwd await go%d exit %[1]d", status), order)
		supervisors = append(supervisors, supervisor.PID)
		h.Tell(fmt.Sprint("go", status))
		e := h.wait(report.Exit, fmt.Sprint("exit status ", status))
		equal(t, "the directory", e.Stdout, h.Dir+"\n")
		h.expectRecord(e.Report, "started finished")
	}
	equal(t, "the number of supervisors", len(slices.Compact(supervisors)), 1)
}

// notifyReady is a program that tells $NOTIFY_SOCKET that it is ready.
const notifyReady = `import os, socket, time
socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"READY=1", os.environ["NOTIFY_SOCKET"].replace("@", "\0", 1))
time.sleep(100)`

func TestReadiness(t *testing.T) {
	for _, detach := range []bool{false, true} {
		t.Run(fmt.Sprint("detach_", detach), func(t *testing.T) {
			eachHost(t, func(t *testing.T, h *host) {
				fields := func(ready Fields) Fields { return Fields{"Name": "web", "Detach": detach, "Ready": ready} }
				end := func() {
					h.listed(h.own, named.Running)
					h.contain(h.own, 0, "stop web")
					h.AssertGone()
					h.try(Order{Op: Wait})
				}
				port := testbed.FreePort(t, "127.0.0.1")
				for step, ready := range map[string]Fields{
					"say serving":    {"Log": "^serving"},
					"occupy " + port: {"Ports": decode[[]int](t, "["+port+"]")},
				} {
					os.Remove(h.Path("warm"))
					h.do(Order{Op: Start, Argv: h.Argv("pause 200ms touch warm " + step + " hang"), Fields: fields(ready)})
					equal(t, "Start waited for "+step, h.Has("warm"), true)
					end()
				}

				late := h.try(Order{Op: Start, Argv: h.Argv("hang"), Fields: fields(Fields{"Log": "never", "Timeout": short})})
				h.ended(late, report.NotReady, "ErrNotReady")
				early := h.try(Order{Op: Start, Argv: h.Argv("say sorry exit 2"), Fields: fields(Fields{"Log": "never"})})
				if e := h.ended(early, report.NotReady, "ErrNotReady"); e.ExitCode == nil || *e.ExitCode != 2 {
					t.Errorf("the result is %s", e.Result)
				}
				equal(t, "the recorded reason", decode[report.Report](t, h.contain(h.own, 124, "wait --json web")).Reason, report.NotReady)

				testbed.NeedPrograms(t, "python3")
				h.Watch("notifier", h.do(Order{Op: Start, Argv: []string{"python3", "-c", notifyReady}, Fields: fields(Fields{"Notify": true})}).PID)
				end()
			})
		})
	}
}

func TestName(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		leader, _ := h.start(family+"hang", Order{Fields: Fields{"Name": "web"}})
		h.Await("escapee")
		for _, v := range []version{h.own, h.other} {
			equal(t, "the PID that ps shows", *h.listed(v, named.Running).PID, leader.PID)
		}
		h.contain(h.own, 0, "stop web")
		e := h.wait(report.Canceled, terminated)
		equal(t, "the recorded report", summary(*h.listed(h.own, named.Ended).Report), summary(e.Report))
	})
}

func TestDetach(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		fields := Fields{"Name": "web", "Detach": true, "IdleTimeout": testbed.Margin, "LogLimit": 1 << 20}
		_, supervisor := h.start("say before publish leader await go warn after hang", h.recorded(fields))
		h.ended(h.try(Order{Op: Start, Argv: h.Argv("hang"), Fields: Fields{"Name": "web"}}), report.StartFailed, "ErrExist")
		h.die()
		h.Tell("go")
		h.awaitRecord(supervisor, report.Idle, stopped)
		equal(t, "the log", h.contain(h.own, 0, "logs web"), "before\nafter\n")
	})
}

func TestWrapper(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		h.start("on USR1 [ touch signalled ] "+family+"hang", Order{Fields: Fields{"Wrapper": true}})
		h.Await("escapee")
		testbed.Check(t, h.cmd.Process.Signal(syscall.SIGUSR1))
		testbed.Await(t, "the signal to be passed on", func() bool { return h.Has("signalled") })

		testbed.Check(t, h.cmd.Process.Signal(syscall.SIGINT))
		h.wait(report.Canceled, "signal: interrupt")
	})
}

func TestWrapperStopsWithItsLeader(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		// It does so only on a terminal.
		master, terminal, err := pty.Open()
		testbed.Check(t, err)
		defer master.Close()
		defer terminal.Close()
		h.die()
		h.launch(&syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 3}, terminal)

		leader, _ := h.start("publish leader await go", Order{Fields: Fields{"Wrapper": true}})
		isStopped := func(pid int) bool {
			return strings.Contains(testbed.Read(t, fmt.Sprintf("/proc/%d/status", pid)), "State:\tT")
		}
		testbed.Check(t, syscall.Kill(leader.PID, syscall.SIGSTOP))
		testbed.Await(t, "the host to stop with its leader", func() bool { return isStopped(h.cmd.Process.Pid) })
		h.Tell("go")
		testbed.Check(t, syscall.Kill(leader.PID, syscall.SIGCONT)) // the supervisor must continue the host
		h.wait(report.Exit, success)
	})
}

func TestWrapperRunsAScriptWithNoInterpreter(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		testbed.WriteProgram(t, h.Path("script"), []byte("exit 9\n"))
		h.do(Order{Op: Start, Argv: []string{h.Path("script")}, Fields: Fields{"Wrapper": true}})
		h.wait(report.Exit, "exit status 9")
	})
}

func TestPTY(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		h.do(Order{Op: Start, Argv: []string{"sh", "-c", "test -t 0 && echo terminal >/dev/tty"}, Fields: Fields{"PTY": true}})
		equal(t, "the screen", h.wait(report.Exit, success).Stdout, "terminal\n")
	})
}

func TestChecksum(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		program, err := os.ReadFile(testbed.Fixture(t))
		testbed.Check(t, err)
		digest := sha256.Sum256(program)
		leader, _ := h.start("publish leader await go", Order{Fields: Fields{"SHA256": digest[:]}})
		equal(t, "the leader's name", testbed.Read(t, fmt.Sprintf("/proc/%d/comm", leader.PID)), "fixture")
		h.Tell("go")
		h.wait(report.Exit, success)
	})
}

func needSandbox(t *testing.T) (protections []string) {
	t.Helper()
	for _, p := range contain.Protections() {
		if !p.Available {
			testbed.Skip(t, "needs the sandbox's protection "+p.Name+": "+p.Detail)
		}
		protections = append(protections, p.Name)
	}
	return protections
}

func TestSandbox(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		protections := needSandbox(t)
		readable, hidden := testbed.Observe(t), testbed.Observe(t)
		readable.Tell("file")
		hidden.Tell("file")
		const script = `try() { if (eval "$2") 2>/dev/null; then echo "$1"; fi; }
			try write-here ': >here'; try write-tmp ': >$TMPDIR/file'
			try read-readable "cat $1"; try write-readable ": >$1"; try read-hidden "cat $2"
			try signal-host "kill -0 $3"`
		argv := []string{"sh", "-c", script, "sh", readable.Path("file"), hidden.Path("file"), fmt.Sprint(h.cmd.Process.Pid)}
		h.do(Order{Op: Start, Argv: argv, Fields: Fields{"Sandbox": Fields{"Read": []string{readable.Dir}}}})
		e := h.wait(report.Exit, success)
		equal(t, "what it could do", e.Stdout, "write-here\nwrite-tmp\nread-readable\n")
		if e.Sandbox == nil || len(e.Sandbox.Waived) > 0 || !slices.Contains(e.Sandbox.Enforced, protections[0]) {
			t.Errorf("the result is %s", e.Result)
		}

		pid := h.do(Order{Op: Start, Argv: h.Argv("touch running hang"), Fields: Fields{"Sandbox": Fields{}}}).PID
		testbed.Await(t, "the leader to run", func() bool { return h.Has("running") })
		h.Watch("leader", pid)
		h.ownNamespace(pid, "net")
		status := testbed.Read(t, fmt.Sprintf("/proc/%d/status", pid))
		for _, want := range []string{"NoNewPrivs:\t1", "Seccomp:\t2", "CapEff:\t0000000000000000"} {
			equal(t, want, strings.Contains(status, want), true)
		}
		h.do(Order{Op: Stop})
		h.wait(report.Canceled, terminated)
	})
}

func TestPIDNamespace(t *testing.T) {
	eachHost(t, func(t *testing.T, h *host) {
		needSandbox(t)
		pid := h.do(Order{Op: Start, Argv: h.Argv("await go exit 8"), Fields: Fields{"PIDNamespace": true}}).PID
		h.Watch("leader", pid)
		h.ownNamespace(pid, "pid")
		h.Tell("go")
		h.wait(report.Exit, "exit status 8")
	})
}

func (s scene) ownNamespace(pid int, kind string) {
	s.t.Helper()
	theirs, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", pid, kind))
	testbed.Check(s.t, err)
	if ours, _ := os.Readlink("/proc/self/ns/" + kind); theirs == ours {
		s.t.Errorf("the leader is in the test's own namespace %s", ours)
	}
}

// A later host will meet today's supervisor as today's host meets the release's.
func TestSettingFromTheFutureIsRefused(t *testing.T) {
	released, today := versions(t)
	for _, v := range []version{released, today} {
		pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		testbed.Check(t, err)
		ours, theirs := os.NewFile(uintptr(pair[0]), "lease"), os.NewFile(uintptr(pair[1]), "lease")
		defer ours.Close()
		supervisor := &exec.Cmd{Path: v.contain, Args: []string{"contain-supervisor"}, Stdin: theirs}
		testbed.Start(t, supervisor)
		theirs.Close()

		const payload = "\x01" + "\x06Future" + "\x01\x01" // one field, which is true
		frame := []byte("CNTN")
		for _, number := range []int{1, 0, len(payload)} {
			frame = binary.LittleEndian.AppendUint32(frame, uint32(number))
		}
		_, err = ours.Write(append(frame, payload...))
		testbed.Check(t, err)
		var answer []byte
		testbed.Within(t, "the supervisor to end the lease", func() error {
			answer, _ = io.ReadAll(ours)
			return supervisor.Wait()
		})
		if text := string(answer); !strings.Contains(text, "\x07Refused") || !strings.Contains(text, "Future") || !needsNewer.MatchString(text) {
			t.Errorf("the supervisor of %s answered %q", v.name, text)
		}
	}
}
