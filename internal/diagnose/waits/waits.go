// Package waits finds out what processes are waiting for. It only reads what the
// kernel shows, and so neither stops a process nor needs privilege.
package waits

import (
	"slices"
	"sync"
	"time"

	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/report"
)

const (
	// patience is how long a description may take. A read of /proc can block for
	// as long as the process that it is about.
	patience = 800 * time.Millisecond
	// maxArgs is how many bytes of a command line are kept.
	maxArgs = 2048
)

// A Query says what to add to a list of processes.
type Query struct {
	Waits bool
	Args  bool // and the paths that are waited for, which often are arguments
	// Members lists the whole workload, of which the list may be only a part.
	Members func() []int
}

// Describe returns the processes with what could be found out in under a second.
func Describe(processes []report.Process, q Query) []report.Process {
	if len(processes) == 0 || (!q.Waits && !q.Args) {
		return processes
	}
	var mu sync.Mutex
	described, done, deadline := slices.Clone(processes), make(chan struct{}), time.Now().Add(patience)
	processes = slices.Clone(processes) // the search may outlast this call
	go func() {
		defer close(done)
		for i := 0; q.Args && i < len(processes) && time.Now().Before(deadline); i++ {
			args := proc.Args(processes[i].PID, maxArgs)
			mu.Lock()
			described[i].Args = args
			mu.Unlock()
		}
		if q.Waits {
			search(processes, q, deadline, func(i int, wait *report.Wait) {
				mu.Lock()
				defer mu.Unlock()
				described[i].WaitsFor = wait
			})
		}
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(described)
}
