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

	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// steps are the system calls by which host and supervisor get anything done.
var steps = []uint64{
	unix.SYS_OPENAT, unix.SYS_WRITE, unix.SYS_MKDIRAT, unix.SYS_UNLINKAT, unix.SYS_FLOCK, unix.SYS_FSETXATTR,
	unix.SYS_SOCKETPAIR, unix.SYS_SENDMSG, unix.SYS_RECVMSG, unix.SYS_CLONE3, unix.SYS_CHDIR, unix.SYS_WAIT4,
	unix.SYS_PIDFD_SEND_SIGNAL, unix.SYS_EXIT_GROUP,
}

// A scene is a run in which each of the victims is to be killed. The host is
// "host", the second supervisor "hook", and any other helper has the name of its role.
type scene struct {
	name, flags, last string
	victims           []string
	stride            int // in a slice of the soak
}

var scenes = []scene{
	{"cgroup", "--backend cgroup", "", []string{"host", "supervisor"}, 7},
	{"subreaper", "--backend subreaper", "", []string{"host", "supervisor"}, 7},
	{"sandbox", "--backend cgroup --sandbox --explain --allow-host localhost:9", "", []string{"host", "supervisor", "init", "gateway", "explain", "guard"}, 61},
	{"private", "--backend cgroup --private", "", []string{"host", "supervisor", "private", "gateway"}, 61},
	{"hook", "--backend cgroup --timeout 100ms --before-stop HOOK", "hang", []string{"supervisor", "hook"}, 31},
	{"start", "--backend subreaper --name soaked --timeout 100ms", "hang", []string{"host", "supervisor", "keeper"}, 13},
}

// TestKillAtEachStep traces a whole run, and kills one of contain's processes as it
// enters its first such call; then another run at its second; and so on to the end.
func TestKillAtEachStep(t *testing.T) {
	for _, scene := range scenes {
		for _, victim := range scene.victims {
			t.Run(scene.name+"/"+victim, func(t *testing.T) {
				t.Parallel()
				if scene.name == "sandbox" || scene.name == "private" {
					needSandbox(t)
				}
				stride, f, kills := scene.stride, newField(t), 0
				if *whole {
					stride = 1
				}
				for step := 1 + int(*seed%uint64(stride)); f.killAt(t, scene, &tracer{victim: victim, left: step}); step += stride {
					kills++
				}
				t.Logf("killed at %d steps", kills)
				if kills < max(1, 10/stride) {
					t.Error("the tracer saw too few steps")
				}
			})
		}
	}
}

// The holder of a private workload starts the leader, and only then tells the supervisor.
// There is no cgroup here, whose removal would end the leader too.
func TestLeaderEndsThoughItsHolderNeverToldOfIt(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	f := newField(t)
	for step := 1; step <= 3; step++ {
		if !f.killAt(t, scene{name: "private", flags: "--backend subreaper --private", last: "hang"}, &tracer{victim: "private", left: step, untilFork: true}) {
			t.Fatal("the tracer saw too few steps")
		}
	}
}

// killAt reports whether the run came to that step.
func (f *field) killAt(t *testing.T, scene scene, tr *tracer) bool {
	step := tr.left
	reportPath := filepath.Join(f.dir, "report")
	for _, name := range []string{reportPath, filepath.Join(f.dir, "escapee.pid")} {
		os.Remove(name)
	}
	command := "run -q"
	if scene.name == "start" {
		command = "start"
	}
	args := slices.Concat([]string{testbed.Contain(t)}, strings.Fields(command+" --grace 20ms --linger 0 "+scene.flags), []string{"--report", reportPath})
	if i := slices.Index(args, "HOOK"); i >= 0 {
		args[i] = f.program + " " + f.dir + " detached [ hang ]"
	}
	if slices.Contains(args, "cgroup") {
		args = append(args, "--cgroup-parent", string(f.parent))
	}
	if slices.Contains(args, "--sandbox") {
		args = append(args, "--read", testbed.Fixture(t))
	}
	if slices.Contains(args, "--private") {
		args = append(args, "--share", testbed.Fixture(t))
	}
	args = append(args, "--", f.program, f.dir)
	args = append(args, strings.Fields("detached [ ignore TERM publish escapee hang ] await escapee.pid "+scene.last)...)

	env := append([]string{"TMPDIR=" + f.tmp, "CONTAIN_STATE_DIR=" + filepath.Join(f.dir, "state")}, os.Environ()...) // the first of a name counts
	attr := &syscall.ProcAttr{Dir: f.dir, Env: env, Sys: &syscall.SysProcAttr{Ptrace: true, Setsid: true}}
	if err := testbed.Within(t, fmt.Sprint("the run that is killed at step ", step), func() error { return tr.run(args, attr) }); err != nil {
		t.Fatal(err)
	}
	// The tracer has seen them all exit, so whatever they clean up is gone.
	if left := f.remains(); len(left) > 0 {
		t.Fatalf("killed at step %d: left %v", step, left)
	}
	if _, err := os.Stat(filepath.Join(f.dir, "escapee.pid")); err == nil {
		var result report.Report
		data, _ := os.ReadFile(reportPath)
		if err := json.Unmarshal(data, &result); err != nil {
			t.Fatalf("killed at step %d: the workload ran, and its report is %q", step, data)
		}
	}
	records, _ := filepath.Glob(filepath.Join(f.dir, "state/workloads/*/record"))
	for _, name := range records {
		var record registry.Record
		if data := testbed.Read(t, name); json.Unmarshal([]byte(data), &record) != nil || record.Lost() {
			t.Fatalf("killed at step %d: its record is %s", step, data)
		}
	}
	return tr.left <= 0
}

// A tracer follows the threads of a host and of its helpers.
type tracer struct {
	victim    string
	left      int            // steps until the kill
	untilFork bool           // no step counts until the victim has started a process
	roles     map[int]string // by process
}

func (tr *tracer) run(args []string, attr *syscall.ProcAttr) error {
	runtime.LockOSThread() // for good: a tracer is a thread
	host, err := syscall.ForkExec(args[0], args, attr)
	if err != nil {
		return err
	}
	if _, err := unix.Wait4(host, nil, unix.WALL, nil); err != nil {
		return err
	}
	tr.roles = map[int]string{host: "host"}
	const options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK |
		unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_EXITKILL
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
			tr.stopped(thread, status)
		}
	}
}

// stopped ignores failures, which mean that the thread has been killed.
func (tr *tracer) stopped(thread int, status unix.WaitStatus) {
	sig := status.StopSignal()
	switch {
	case status.TrapCause() == unix.PTRACE_EVENT_EXEC && !tr.identify(thread):
		unix.PtraceDetach(thread)
		return
	case status.TrapCause() == unix.PTRACE_EVENT_VFORK && tr.roles[processOf(thread)] == tr.victim:
		tr.untilFork = false
	case sig == unix.SIGTRAP|0x80 && !tr.untilFork && entersStep(thread) && tr.roles[processOf(thread)] == tr.victim:
		if tr.left--; tr.left == 0 {
			unix.Kill(thread, unix.SIGKILL) // a stopped tracee keeps its number
		}
	}
	if sig&^0x80 == unix.SIGTRAP || sig == unix.SIGSTOP {
		sig = 0
	}
	unix.PtraceSyscall(thread, int(sig))
}

// identify reports whether a process that has just executed a program is a helper.
func (tr *tracer) identify(pid int) bool {
	name := role(pid)
	if name == "supervisor" && slices.Contains(slices.Collect(maps.Values(tr.roles)), name) {
		name = "hook"
	}
	tr.roles[pid] = name
	return name != ""
}

func processOf(thread int) (pid int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	_, after, _ := strings.Cut(string(status), "\nTgid:")
	fmt.Sscan(after, &pid)
	return pid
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
