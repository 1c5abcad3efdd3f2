package soak_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/pidfd"
	"github.com/contain/contain/report"
)

var escapes = []string{
	"",
	"child [ hang ]",
	"child [ ignore TERM hang ]",
	"child [ setpgid hang ]",
	"detached [ hang ]",
	"call [ daemon [ hang ] ]",
	"child [ raise STOP hang ]",
	"child [ repeat 5 [ detached [ hang ] ] hang ]",
	"child [ on TERM [ detached [ hang ] exit 0 ] hang ]",
	"detached [ hop ]",
	"detached [ behead hang ]",
	"detached [ subreaper call [ detached [ hang ] ] hang ]",
	"sleepers 10",
}

func TestRandomWorkloadsLeaveNothing(t *testing.T) {
	workloads, width := 300, 20
	if *whole {
		workloads, width = 10000, 100
	}
	t.Logf("seed %d: %d workloads, %d at a time", *seed, workloads, width)
	f := newField(t)
	unharmed := bystander(t)
	goroutines, descriptors, children := goleak.IgnoreCurrent(), countDescriptors(), len(procfs.Children(os.Getpid()))

	pool := contain.NewPool(width / 4)
	var next atomic.Int64
	var mu sync.Mutex
	reasons := map[report.Reason]int{}
	var workers sync.WaitGroup
	for range width {
		workers.Go(func() {
			for i := next.Add(1); i <= int64(workloads) && !t.Failed(); i = next.Add(1) {
				reason, err := f.runOne(rand.New(rand.NewPCG(*seed, uint64(i))), pool, width)
				if err != nil {
					t.Errorf("workload %d: %v", i, err)
				}
				mu.Lock()
				reasons[reason]++
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	pool.Close()
	t.Log("endings:", reasons)

	for _, s := range f.processes() {
		if s.Alive() {
			t.Errorf("process %d is alive", s.PID)
		}
	}
	// The orphans of a killed supervisor are for init to reap.
	testbed.Await(t, "no zombie and no cgroup to be left", func() bool { return len(f.remains()) == 0 })
	goleak.VerifyNone(t, goroutines)
	if d, c := countDescriptors(), len(procfs.Children(os.Getpid())); d > descriptors || c != children {
		t.Errorf("%d descriptors became %d, and %d children %d", descriptors, d, children, c)
	}
	unharmed()
}

func (f *field) runOne(random *rand.Rand, pool *contain.Pool, width int) (report.Reason, error) {
	// Moments range from the first microseconds of Start to when the workload has settled.
	moment := time.Duration(random.Float64() * random.Float64() * float64(width) * float64(20*time.Millisecond))
	ending := []string{"exit", "timeout", "idle", "cancel", "stop", "kill", "lease", "supervisor"}[random.IntN(8)]
	script := escapes[random.IntN(len(escapes))] + " hang"
	if ending == "exit" {
		script = strings.TrimSuffix(script, "hang") + fmt.Sprint("pause ", moment.Nanoseconds(), "ns")
	}

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	cmd := contain.CommandContext(ctx, f.program, append([]string{f.dir}, strings.Fields(script)...)...)
	cmd.Grace, cmd.Linger = []time.Duration{contain.NoGrace, 30 * time.Millisecond}[random.IntN(2)], time.Millisecond
	if cmd.CgroupParent = string(f.parent); ending != "supervisor" && random.IntN(2) == 0 {
		cmd.CgroupParent, cmd.Backend = "", report.Subreaper
	}
	if ending != "supervisor" && random.IntN(3) == 0 { // a pooled one may be another's by the time it is killed
		cmd.Pool = pool
	}
	if random.IntN(2) == 0 {
		cmd.Stdout = io.Discard
	}

	act, want := func() {}, report.Canceled
	switch ending {
	case "exit":
		want = report.Exit
	case "timeout":
		cmd.Timeout, want = moment+1, report.Timeout
	case "idle":
		cmd.IdleTimeout, want = moment+1, report.Idle
	case "cancel":
		defer time.AfterFunc(moment, cancel).Stop()
	case "stop":
		act = func() { cmd.Process.Stop() }
	case "kill":
		act = func() { cmd.Process.Kill() }
	case "lease":
		r, w, err := os.Pipe()
		if err != nil {
			return "", err
		}
		defer r.Close()
		cmd.LeaseFile, act, want = r, func() { w.Close() }, report.LeaseLost
	case "supervisor":
		act, want = func() { killParent(cmd.Process.Pid) }, report.SupervisorLost
	}

	err := cmd.Start()
	if err == nil {
		defer time.AfterFunc(moment, act).Stop()
		err = cmd.Wait()
	}
	r := cmd.Result
	if r.Reason != want || r.SurvivorCount > 0 || (r.Error != nil && want != report.SupervisorLost && !errors.Is(err, context.Canceled)) {
		return r.Reason, fmt.Errorf("%q, ended by %s after %v: %w; %+v", script, ending, moment, err, r)
	}
	return r.Reason, nil
}

// killParent kills the supervisor of a leader that is still running.
func killParent(leader int) {
	if s, err := procfs.ReadStat(leader); err == nil && s.Parent > 1 {
		if supervisor, err := pidfd.Open(s.Parent); err == nil {
			supervisor.Signal(syscall.SIGKILL)
			supervisor.Close()
		}
	}
}

// bystander starts a process beside the workloads, and returns a check that nothing has signalled it.
func bystander(t *testing.T) (check func()) {
	o := testbed.Observe(t)
	// A shell, because the soak outlasts a fixture. It ends with its input.
	cmd := exec.Command("sh", "-c", `trap ': >signalled' HUP INT QUIT TERM CONT USR1 USR2; echo $$ >p; mv p bystander.pid; read x`)
	cmd.Dir = o.Dir
	input, _ := cmd.StdinPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { input.Close(); cmd.Wait() })
	p := o.Await("bystander")
	return func() {
		if s, _ := procfs.ReadStat(p.PID); p.Exited() || o.Has("signalled") || s.State == 'T' {
			t.Error("a bystander was signalled")
		}
	}
}

func countDescriptors() int {
	entries, _ := os.ReadDir("/proc/self/fd")
	return len(entries)
}
