// Package reserve takes in advance what the ending of a workload needs, since by
// then the workload may have used up what there is.
package reserve

import (
	"sync"
	"time"
)

const delay = 10 * time.Millisecond

var (
	mu   sync.Mutex
	held int
)

// Basic is the reserve of a program with one processor that makes one system call at a time: a thread
// for that call, one for the other goroutines, one to poll, and one that has finished but is not yet idle.
const Basic = 4

// Signals is how many more a program needs that has yet to call signal.Notify, which takes them for good.
const Signals = 2

// Threads has the runtime keep at least n threads for running goroutines. It
// starts one whenever all that it has are in system calls, even brief ones on a
// busy machine, and dies if the kernel refuses. But it never ends an idle one.
func Threads(n int) {
	lockOnce()
	Unlocked(n)
}

// Unlocked is [Threads] for a program that will lock no thread and catch no signal, which saves it one.
func Unlocked(n int) {
	mu.Lock()
	defer mu.Unlock()
	if n > held {
		startThreads(n)
		held = n
	}
}

// Soon calls take, which reserves threads. That costs a short command a tenth of its
// time, so if the machine is [Roomy] it is put off for longer than such a command takes.
func Soon(roomy bool, take func()) {
	if roomy {
		time.AfterFunc(delay, take)
	} else {
		take()
	}
}

var errands = make(chan func())

// LendMain never returns. It is for an init function, whose thread can run no other goroutine, and would lie idle.
func LendMain() {
	for errand := range errands {
		errand()
	}
}

// Go runs f, which mostly waits in a system call, on the thread of [LendMain], or on any if that is not free.
func Go(f func()) {
	select {
	case errands <- f:
	default:
		go f()
	}
}
