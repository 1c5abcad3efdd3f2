package soak_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

// piece is how many workloads the whole soak runs between two searches for what is left.
const piece = 5000

func TestRandomWorkloadsLeaveNothing(t *testing.T) {
	testbed.NeedMounts(t)
	testbed.NeedPrograms(t, "setsid")
	needSandbox(t)
	if !*whole {
		runPiece(t, 0, 600, 20)
		return
	}
	passed := 0
	if text, err := os.ReadFile(*progress); err == nil {
		_, err = fmt.Sscan(string(text), &passed)
		testbed.Check(t, err)
	}
	for passed < *workloads {
		last := min(passed+piece, *workloads)
		if !t.Run(fmt.Sprint(passed+1, "-", last), func(t *testing.T) { runPiece(t, passed, last, 50) }) {
			return
		}
		if passed = last; *progress != "" {
			testbed.Check(t, os.WriteFile(*progress, fmt.Appendln(nil, passed), 0o644))
		}
	}
	t.Logf("%d have passed with seed %d", passed, *seed)
}

// runPiece runs the workloads after the one numbered from, up to last. A number and the seed decide all that is drawn for one.
func runPiece(t *testing.T, from, last, width int) {
	t.Logf("seed %d: %d workloads, %d at a time", *seed, last-from, width)
	f, pool, warm := newField(t), contain.NewPool(width/4), contain.NewPool(width)
	var workers []*worker
	for i := range width {
		w := &worker{field: f, t: t, name: filepath.Base(f.program) + strconv.Itoa(i), work: testbed.Dir(t), account: testbed.NewAccount(t), pool: pool}
		w.warm, w.pace = warm, time.Duration(width)*20*time.Millisecond
		for _, program := range []string{"sh", "sleep"} {
			testbed.Check(t, os.Mkdir(filepath.Join(w.work, program), 0o755))
			testbed.Check(t, os.Symlink("/bin/"+program, filepath.Join(w.work, program, w.name)))
		}
		testbed.Check(t, os.Symlink(testbed.Fixture(t), filepath.Join(f.dir, w.name)))
		workers = append(workers, w)
	}
	testbed.Contain(t)
	unharmed := bystander(t)
	t.Setenv("TMPDIR", f.tmp)
	t.Setenv("CONTAIN_STATE_DIR", f.state)
	goroutines, descriptors := goleak.IgnoreCurrent(), countDescriptors()

	var next atomic.Int64
	next.Store(int64(from))
	var mu sync.Mutex
	tally := map[string]int{}
	var running sync.WaitGroup
	for _, w := range workers {
		running.Go(func() {
			for i := next.Add(1); i <= int64(last) && !t.Failed(); i = next.Add(1) {
				drawn, err := w.run(rand.New(rand.NewPCG(*seed, uint64(i))))
				if err != nil {
					t.Errorf("workload %d: %v", i, err)
				}
				mu.Lock()
				for _, feature := range drawn {
					tally[feature]++
				}
				mu.Unlock()
			}
		})
	}
	running.Wait()
	pool.Close()
	warm.Close()
	t.Log("drawn:", tally)
	if scripts := last - from - tally["any kind"]; tally[briefLeftovers] < scripts/10 {
		t.Errorf("of %d brief scripts, only %d left anything to end", scripts, tally[briefLeftovers])
	}

	// The orphans of a killed supervisor are for init to reap.
	var left []string
	defer func() { t.Log("left:", left) }()
	testbed.Await(t, "nothing to be left", func() bool { left = append(f.remains(), helpers(workers)...); return len(left) == 0 })
	goleak.VerifyNone(t, goroutines)
	if d, c := countDescriptors(), len(procfs.Children(os.Getpid())); d > descriptors || c != 1 {
		t.Errorf("%d descriptors became %d, and there are %d children besides the bystander", descriptors, d, c-1)
	}
	unharmed()
}

// helpers lists the other processes of this executable, whoever's children they are now, and those of the workers' users.
func helpers(workers []*worker) (left []string) {
	self, _ := os.Stat("/proc/self/exe")
	for s := range procfs.All() {
		if exe, err := os.Stat("/proc/" + strconv.Itoa(s.PID) + "/exe"); err == nil && os.SameFile(exe, self) && s.PID != os.Getpid() {
			left = append(left, "helper "+strconv.Itoa(s.PID))
		}
	}
	if i := slices.IndexFunc(workers, func(w *worker) bool { return len(w.account.Processes()) > 0 }); i >= 0 {
		left = append(left, "a process of user "+strconv.Itoa(workers[i].account.ID))
	}
	return left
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
