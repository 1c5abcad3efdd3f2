package windows

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"
	"unsafe"

	sys "golang.org/x/sys/windows"

	"github.com/contain/contain/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func newJob(t *testing.T) Job {
	t.Helper()
	job, err := NewJob()
	if err != nil {
		t.Fatal(err)
	}
	return job
}

func startIn(t *testing.T, job Job, o *testbed.Observer, flags uint32, script string) *Process {
	t.Helper()
	p, err := job.Start(testbed.Fixture(t), o.Argv(script), &syscall.ProcAttr{
		Env: os.Environ(), Files: make([]uintptr, 3), Sys: &syscall.SysProcAttr{CreationFlags: flags},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	return p
}

// Each is suspended before its first instruction, and there are more than the first list holds.
func TestProcessesAreBornInTheJob(t *testing.T) {
	job, o := newJob(t), testbed.Observe(t)
	defer job.Close()
	var want []int
	for range firstRoom + 1 {
		want = append(want, startIn(t, job, o, sys.CREATE_SUSPENDED|sys.DETACHED_PROCESS, "hang").PID)
	}
	got, err := job.PIDs()
	slices.Sort(want)
	slices.Sort(got)
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("PIDs returned %v, %v; want %v", got, err, want)
	}
	members, err := job.Members()
	for _, p := range members {
		p.Close()
	}
	if err != nil || len(members) != len(want) {
		t.Errorf("Members opened %d of %d: %v", len(members), len(want), err)
	}
}

func TestClosingKills(t *testing.T) {
	job, o := newJob(t), testbed.Observe(t)
	startIn(t, job, o, 0, "detached [ publish child hang ] publish leader hang")
	o.Await("leader")
	o.Await("child")
	job.Close()
	o.AwaitGone()
}

func TestWaitOutlastsTheFirstProcess(t *testing.T) {
	job, o := newJob(t), testbed.Observe(t)
	defer job.Close()
	first := startIn(t, job, o, 0, "detached [ publish child hang ] exit 6")
	o.Await("child")
	testbed.Within(t, "the first process", func() error { return first.Wait(t.Context()) })
	if status, err := first.Status(); status.ExitCode != 6 || err != nil || !errors.Is(first.Kill(), os.ErrProcessDone) {
		t.Errorf("Status returned %v, %v; Kill returned %v", status, err, first.Kill())
	}

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := job.Wait(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with a member alive, Wait returned %v", err)
	}
	if err := errors.Join(job.Kill(), testbed.Within(t, "the job", func() error { return job.Wait(t.Context()) })); err != nil {
		t.Error(err)
	}
	o.AwaitGone()
}

func TestOnlyNamedHandlesAreInherited(t *testing.T) {
	for _, want := range []string{"", "leaked"} {
		job := newJob(t)
		defer job.Close()
		r, w, _ := os.Pipe()
		defer r.Close()
		sys.SetHandleInformation(sys.Handle(w.Fd()), sys.HANDLE_FLAG_INHERIT, sys.HANDLE_FLAG_INHERIT)
		attr := &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 0, os.Stderr.Fd()}, Sys: &syscall.SysProcAttr{}}
		if want != "" {
			attr.Sys.AdditionalInheritedHandles = []syscall.Handle{syscall.Handle(w.Fd())}
		}
		p, err := job.Start(testbed.Fixture(t), []string{"fixture", ".", "write-handle", strconv.Itoa(int(w.Fd()))}, attr)
		w.Close()
		if err != nil {
			t.Fatal(err)
		}
		defer p.Close()
		if got, _ := io.ReadAll(r); string(got) != want {
			t.Errorf("with %v named, the process wrote %q", attr.Sys.AdditionalInheritedHandles, got)
		}
	}
}

func TestOpenRefusesAStranger(t *testing.T) {
	job := newJob(t)
	defer job.Close()
	for _, pid := range []int{os.Getpid(), 0, -1, 1<<31 - 4} {
		if _, err := job.Open(pid); !errors.Is(err, os.ErrProcessDone) {
			t.Errorf("Open(%d) returned %v", pid, err)
		}
	}
}

func TestLimitsAreKeptOrRefused(t *testing.T) {
	job := newJob(t)
	defer job.Close()
	want := Limits{Memory: 1 << 30, Processes: 5}
	err := job.SetLimits(want)
	if testbed.Current() == testbed.Wine {
		if !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("SetLimits returned %v", err)
		}
	} else if got, readErr := job.Limits(); err != nil || readErr != nil || got != want {
		t.Errorf("SetLimits returned %v, and then Limits %+v, %v", err, got, readErr)
	}
}

func TestLimitWatcherSkipsOtherMessages(t *testing.T) {
	job, o := newJob(t), testbed.Observe(t)
	defer job.Close()
	watcher, err := job.WatchLimits()
	if err != nil {
		t.Fatal(err)
	}
	defer watcher.Close()
	startIn(t, job, o, 0, "hang") // its birth is a message too
	for _, message := range []uint32{3, 10, 10} {
		sys.PostQueuedCompletionStatus(watcher.port, message, 0, nil)
	}
	if got := watcher.Hits(); got != (LimitHits{Memory: 2, Processes: 1}) {
		t.Errorf("the hits are %+v", got)
	}
}

func TestRateOf(t *testing.T) {
	for cpus, want := range map[float64]uint32{0.5: 625, 8: 10000, 64: 10000, 1e-9: 1} {
		if got := rateOf(cpus, 8); got != want {
			t.Errorf("rateOf(%v, 8) = %d, want %d", cpus, got, want)
		}
	}
}

func TestAccountingHasTheSystemsLayout(t *testing.T) {
	if offset, size := unsafe.Offsetof(accounting{}.io), unsafe.Sizeof(accounting{}); offset != 48 || size != 96 {
		t.Errorf("the watchers are at %d of %d bytes", offset, size)
	}
}

func FuzzBatchCommand(f *testing.F) {
	for _, seed := range []string{"", "plain", `a b\`, "a&b|c", `"`, "%X%", "^(é)"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		_, line, err := batchCommand(`C:\x.cmd`, []string{arg, "last"})
		if err != nil || !utf8.ValidString(arg) || strings.Contains(arg, "\x00") {
			return
		}
		_, line, _ = strings.Cut(strings.TrimSuffix(line, `"`), `/c "`)
		for i, part := range strings.Split(line, `"`) {
			if strings.ContainsAny(part, "%\r\n") || (i%2 == 0 && strings.ContainsAny(part, "&|<>^()")) {
				t.Errorf("cmd.exe would act on %q in %s", part, line)
			}
		}
		if got, err := sys.DecomposeCommandLine(line); err != nil || !slices.Equal(got[1:], []string{arg, "last"}) {
			t.Errorf("%s is read as %q, %v", line, got, err)
		}
	})
}
