// Package reserve takes in advance what the ending of a workload needs, since by
// then the workload may have used up what there is.
package reserve

import (
	"runtime"
	"sync"
	"time"
)

const delay = 10 * time.Millisecond

var (
	mu   sync.Mutex
	held int
)

// Threads has the runtime keep at least n threads for running goroutines. It
// starts one whenever all that it has are in system calls, even brief ones on a
// busy machine, and dies if the kernel refuses. But it never ends an idle one.
//
// That costs a short command a tenth of its time, so if the machine is [Roomy]
// it is put off for longer than such a command takes.
func Threads(n int, roomy bool) {
	if roomy {
		time.AfterFunc(delay, func() { Threads(n, false) })
		return
	}
	mu.Lock()
	defer mu.Unlock()
	if n <= held || runtime.GOOS != "linux" {
		return
	}
	held = n
	// Each of these takes a thread for itself, and the caller takes one more.
	var taken, freed sync.WaitGroup
	taken.Add(n - 1)
	free := make(chan struct{})
	for range n - 1 {
		freed.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			taken.Done()
			<-free
		})
	}
	taken.Wait()
	close(free)
	freed.Wait() // until then none is idle, and the caller's first system call could take a new one
}
