package core_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// listener prints the number of each signal that it gets. It is not in Go, which cannot hear them all.
const listener = `
import signal
every = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
signal.pthread_sigmask(signal.SIG_BLOCK, every)
print(0, flush=True)
while info := signal.sigtimedwait(every, 100):
    print(info.si_signo, flush=True)
`

// notPassedOn is the table in docs/run.md.
var notPassedOn = []syscall.Signal{unix.SIGCHLD, unix.SIGURG, unix.SIGPROF, 32, 33, 34}

// stopRequests each need a run of their own, since a second one brings the kill.
var stopRequests = []syscall.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGTERM}

// heard sends every signal that can be caught to the first process of wrapper,
// and returns those that the listener behind it got, in order.
func heard(t *testing.T, pid1 bool, wrapper ...string) []syscall.Signal {
	got := heardInOneRun(t, 0, pid1, wrapper)
	for _, sig := range stopRequests {
		got = append(got, heardInOneRun(t, sig, pid1, wrapper)...)
	}
	return got
}

// heardInOneRun sends that stop request or, if it is 0, all other signals.
func heardInOneRun(t *testing.T, request syscall.Signal, pid1 bool, wrapper []string) (got []syscall.Signal) {
	const marker = unix.SIGUSR2
	argv := slices.Concat(wrapper, []string{"python3", "-c", listener})
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	out, in, err := os.Pipe()
	testbed.Check(t, err)
	defer out.Close()
	cmd.Stdout, cmd.Stderr = in, in
	testbed.Start(t, cmd)
	in.Close()
	lines := make(chan string, 2*signals.Last)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(out); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	next := func(what string) syscall.Signal {
		line := testbed.Receive(t, what, lines)
		n, err := strconv.Atoi(line)
		if err != nil {
			t.Fatalf("instead of %s came %q", what, line)
		}
		return syscall.Signal(n)
	}
	next("the start")
	pid := cmd.Process.Pid
	if pid1 {
		pid = procfs.Children(pid)[0]
	}
	o := testbed.Observe(t)
	target := o.Watch("the target", pid)
	for p := range procfs.Descendants(pid) {
		o.Watch(p.Name, p.PID) // to be killed afterwards
	}
	// What comes before the marker's echo is all that is left over from earlier signals.
	flush := func() {
		target.Signal(marker)
		for sig := next("the marker"); sig != marker; sig = next("the marker") {
			got = append(got, sig)
		}
	}
	flush()
	if request != 0 {
		target.Signal(request)
		return append(got, next(signals.Name(request)))
	}
	for sig := syscall.Signal(1); sig <= signals.Last; sig++ {
		switch {
		case sig == unix.SIGKILL || sig == unix.SIGSTOP || sig == marker || slices.Contains(stopRequests, sig):
		case len(wrapper) == 0 && (sig == 32 || sig == 33): // the C library's own
		case len(wrapper) > 0 && slices.Contains(notPassedOn, sig):
			target.Signal(sig)
			flush()
		default:
			target.Signal(sig)
			got = append(got, next(fmt.Sprintf("signal %d", sig)))
		}
	}
	flush()
	return got
}

func TestEverySignal(t *testing.T) {
	testbed.NeedPrograms(t, "python3")
	bare := heard(t, false)
	want := slices.DeleteFunc(slices.Clone(bare), func(sig syscall.Signal) bool { return slices.Contains(notPassedOn, sig) })
	if len(bare) != signals.Last-5 {
		t.Fatalf("a bare run heard %d", bare)
	}
	for name, before := range map[string][]string{"plain": nil, "as PID 1": {"unshare", "--map-root-user", "--pid", "--mount-proc", "--kill-child"}} {
		t.Run(name, func(t *testing.T) {
			if before != nil && exec.Command(before[0], append(before[1:], "true")...).Run() != nil {
				testbed.Skip(t, "needs a user namespace")
			}
			got := heard(t, before != nil, append(before, testbed.Contain(t), "run", "--backend", "subreaper", "--grace", "1h", "--")...)
			if !slices.Equal(got, want) {
				t.Errorf("the leader heard\n%d, and not\n%d", got, want)
			}
		})
	}
}

// The leader's very first act is to signal contain.
func TestNoSignalIsLostAtTheStart(t *testing.T) {
	testbed.Busy(t)
	const script = `trap 'exit 0' RTMIN+3; kill -s RTMIN+3 "$1"; sleep 100 & wait`
	for range 40 {
		cmd := exec.CommandContext(testbed.Context(t), "sh", "-c", `exec "$0" run --linger 0 --grace 0 -q -- bash -c "$1" bash $$`, testbed.Contain(t), script)
		testbed.Check(t, testbed.Under(t, cmd, "pin").Run())
	}
}

func TestRealTimeStopSignal(t *testing.T) {
	r := prepare(t, "--timeout 1ms --grace 1h --stop-signal RTMIN+3", "")
	r.cmd.Args = append(r.cmd.Args[:len(r.cmd.Args)-2], "sleep", "100")
	if result := r.start().expect(124, report.Timeout); result.Signal == nil || *result.Signal != "SIG37" {
		t.Errorf("the report is %s", testbed.Read(t, r.Path("report")))
	}
}

func TestWorkloadStopsAndContinuesWithContain(t *testing.T) {
	for _, flags := range []string{"", "--pty", "--sandbox"} {
		t.Run(flags, func(t *testing.T) {
			if flags == "--sandbox" {
				testbed.NeedSandbox(t)
			}
			r := prepare(t, flags, "")
			r.cmd.Args = append(r.cmd.Args[:len(r.cmd.Args)-2], "sh", "-c", `trap ': >heard' USR1; sleep 100 & : >began; while ! wait; do :; done`)
			r.cmd.Dir = r.Dir
			r.start()
			testbed.Await(t, "the start", func() bool { return r.Has("began") && len(named(r.cmd.Process.Pid, "sleep")) == 1 })
			host := r.Watch("contain", r.cmd.Process.Pid)
			host.Signal(unix.SIGUSR1) // once this has been passed on, every signal is caught
			testbed.Await(t, "USR1 to arrive", func() bool { return r.Has("heard") })
			pids := []int{host.PID, named(host.PID, "sh")[0].PID, named(host.PID, "sleep")[0].PID}
			all := func(stopped bool) func() bool {
				return func() bool {
					return !slices.ContainsFunc(pids, func(pid int) bool {
						stat, _ := procfs.ReadStat(pid)
						return (stat.State == 'T') != stopped
					})
				}
			}
			for _, sig := range []syscall.Signal{unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU} {
				host.Signal(sig)
				testbed.Await(t, "all to stop for "+signals.Name(sig), all(true))
				host.Signal(unix.SIGCONT)
				testbed.Await(t, "all to continue", all(false))
			}
			host.Signal(unix.SIGTERM)
			r.expect(-int(unix.SIGTERM), report.Canceled)
		})
	}
}

// The runtime unblocks the signals that it acts on before any of contain's code runs.
func TestBlockedSignals(t *testing.T) {
	out, err := exec.Command("env", "--block-signal=TERM,HUP,INT,USR1,ALRM", testbed.Contain(t), "run", "grep", "SigBlk", "/proc/self/status").Output()
	if want := fmt.Sprintf("SigBlk:\t%016x\n", 1<<(unix.SIGUSR1-1)|1<<(unix.SIGALRM-1)); err != nil || string(out) != want {
		t.Errorf("got %q and %v, want %q", out, err, want)
	}
}
