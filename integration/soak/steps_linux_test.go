package soak_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// steps are the system calls by which host and supervisor get anything done.
var steps = []uint64{
	unix.SYS_OPENAT, unix.SYS_WRITE, unix.SYS_MKDIRAT, unix.SYS_UNLINKAT, unix.SYS_FLOCK, unix.SYS_FSETXATTR,
	unix.SYS_SOCKETPAIR, unix.SYS_SENDMSG, unix.SYS_RECVMSG, unix.SYS_CLONE3, unix.SYS_CHDIR, unix.SYS_WAIT4,
	unix.SYS_PIDFD_SEND_SIGNAL, unix.SYS_EXIT_GROUP,
}

// TestKillAtEachStep traces a whole run, and kills host or supervisor as it
// enters its first such call; then another run at its second; and so on to the end.
func TestKillAtEachStep(t *testing.T) {
	stride := 7
	if *whole {
		stride = 1
	}
	for _, victim := range []string{"host", "supervisor"} {
		for _, backend := range []string{"cgroup", "subreaper"} {
			t.Run(victim+"/"+backend, func(t *testing.T) {
				f, kills := newField(t), 0
				for step := 1 + int(*seed%uint64(stride)); f.killAt(t, victim, backend, step); step += stride {
					kills++
				}
				if t.Logf("killed at %d steps", kills); kills < 20/stride {
					t.Error("the tracer saw too few steps")
				}
			})
		}
	}
}

// killAt reports whether the run came to that step.
func (f *field) killAt(t *testing.T, victim, backend string, step int) bool {
	reportPath := filepath.Join(f.dir, "report")
	for _, name := range []string{reportPath, filepath.Join(f.dir, "escapee.pid")} {
		os.Remove(name)
	}
	args := []string{testbed.Contain(t), "run", "-q", "--grace", "20ms", "--linger", "0", "--report", reportPath, "--backend", backend}
	if backend == "cgroup" {
		args = append(args, "--cgroup-parent", string(f.parent))
	}
	args = append(args, "--", f.program, f.dir)
	args = append(args, strings.Fields("detached [ ignore TERM publish escapee hang ] await escapee.pid")...)

	tr := &tracer{victim: victim, left: step, owners: map[int]string{}}
	if err := testbed.Within(t, fmt.Sprint("the run that is killed at step ", step), func() error { return tr.run(args) }); err != nil {
		t.Fatal(err)
	}
	// The tracer has seen both exit, so whatever they clean up is gone.
	drafts, _ := filepath.Glob(filepath.Join(f.dir, ".contain-*"))
	if left := append(f.remains(), drafts...); len(left) > 0 {
		t.Fatalf("killed at step %d: left %v", step, left)
	}
	if _, err := os.Stat(filepath.Join(f.dir, "escapee.pid")); err == nil {
		var result report.Report
		data, _ := os.ReadFile(reportPath)
		if err := json.Unmarshal(data, &result); err != nil {
			t.Fatalf("killed at step %d: the workload ran, and its report is %q", step, data)
		}
	}
	return tr.left <= 0
}

// A tracer follows the threads of a host and of its supervisor.
type tracer struct {
	victim string
	left   int            // steps until the kill
	owners map[int]string // by thread
}

func (tr *tracer) run(args []string) error {
	runtime.LockOSThread() // for good: a tracer is a thread
	host, err := syscall.ForkExec(args[0], args, &syscall.ProcAttr{Env: os.Environ(), Sys: &syscall.SysProcAttr{Ptrace: true, Setsid: true}})
	if err != nil {
		return err
	}
	if _, err := unix.Wait4(host, nil, unix.WALL, nil); err != nil {
		return err
	}
	const options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_EXITKILL
	if err := errors.Join(unix.PtraceSetOptions(host, options), unix.PtraceSyscall(host, 0)); err != nil {
		return err
	}
	for {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-1, &status, unix.WALL|unix.WNOTHREAD, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			return nil
		case err == nil && status.Stopped():
			tr.stopped(host, thread, status)
		}
	}
}

// stopped ignores failures, which mean that the thread has been killed.
func (tr *tracer) stopped(host, thread int, status unix.WaitStatus) {
	owner, known := tr.owners[thread]
	if !known {
		owner = tr.identify(host, thread)
		tr.owners[thread] = owner
	}
	sig := status.StopSignal()
	switch {
	case owner == "":
		unix.PtraceDetach(thread)
		return
	case sig == unix.SIGTRAP|0x80 && owner == tr.victim && entersStep(thread):
		if tr.left--; tr.left == 0 {
			unix.Kill(thread, unix.SIGKILL) // a stopped tracee keeps its number
		}
	}
	if sig&^0x80 == unix.SIGTRAP || sig == unix.SIGSTOP {
		sig = 0
	}
	unix.PtraceSyscall(thread, int(sig))
}

func (tr *tracer) identify(host, thread int) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	var process int
	_, after, _ := strings.Cut(string(status), "\nTgid:")
	fmt.Sscan(after, &process)
	switch {
	case process == host:
		return "host"
	case process == thread && !slices.Contains(slices.Collect(maps.Values(tr.owners)), "supervisor"):
		return "supervisor" // the host's first child
	default:
		return tr.owners[process]
	}
}

func entersStep(thread int) bool {
	var info struct {
		op     uint8
		_      [23]byte
		number uint64
		_      [6]uint64
	}
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	return errno == 0 && info.op == unix.PTRACE_SYSCALL_INFO_ENTRY && slices.Contains(steps, info.number)
}
