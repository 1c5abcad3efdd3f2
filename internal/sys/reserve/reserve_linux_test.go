package reserve

import (
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func TestReservedThreadsServeSystemCalls(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // as in a supervisor
	threads := func() int { n, _ := runtime.ThreadCreateProfile(nil); return n }
	const calls = 8
	Threads(threads() + calls + Basic)
	before := threads()

	var pipe [2]int
	if err := unix.Pipe(pipe[:]); err != nil {
		t.Fatal(err)
	}
	defer unix.Close(pipe[0])
	var begun, done sync.WaitGroup
	begun.Add(before - calls)
	for range before - calls {
		done.Go(func() {
			begun.Done()
			unix.Read(pipe[0], make([]byte, 1))
		})
	}
	begun.Wait()
	unix.Close(pipe[1])
	done.Wait()
	if after := threads(); before < calls+Basic || after != before {
		t.Errorf("%d threads were held, and there are now %d", before, after)
	}
}
