package reserve

import (
	"runtime"
	"strings"
	"testing"
)

func TestThreadsAreIdleOnReturn(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // as in a supervisor
	stacks := make([]byte, 1<<20)
	locked := func() int { return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "locked to thread") }
	before := locked()
	Threads(held+8, false)
	if n := locked() - before; n > 0 {
		t.Errorf("%d threads are still taken", n)
	}
}
