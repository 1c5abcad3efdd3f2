package testbed

import (
	"crypto/rand"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
)

// metered holds a benchmark's process and all that it starts, or is empty.
var metered cgroup.Group

// meter moves this process into a cgroup of its own, if it can. The usage of
// reaped children would miss a supervisor that stays, and a peer's orphans.
func meter() (undo func()) {
	own, err := cgroup.Current()
	group := own.Child("bench-" + rand.Text()[:12])
	if err != nil || group.Create() != nil {
		return func() {}
	}
	if group.Add(os.Getpid()) == nil {
		metered = group
	}
	return func() {
		_ = own.Add(os.Getpid())
		_ = group.Remove()
	}
}

func processorTime() time.Duration {
	if metered == "" {
		return 0
	}
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, new(unix.Timespec)) // which brings this thread's share up to date
	counters, _ := metered.Counters("cpu.stat")
	return time.Duration(counters["usage_usec"]) * time.Microsecond
}
