package promise

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

func TestInterruptedStartSaysSo(t *testing.T) {
	t.Parallel()
	const cause = "stopped before it was ready, by a signal"
	for sig, status := range map[syscall.Signal]int{syscall.SIGTERM: 125, syscall.SIGINT: -int(syscall.SIGINT)} {
		t.Run(sig.String()+"/while_it_waits", func(t *testing.T) {
			s := newShell(t).inCgroup()
			start := s.begin("start --name a --ready-log never", "say one say two publish leader hang")
			s.Await("leader")
			start.process().Signal(sig)
			start.want(status).wantOneLine(cause)
			s.AssertGone()
		})
		// The signal comes while the name is being claimed, and must not be overtaken by the release.
		t.Run(sig.String()+"/while_it_launches", func(t *testing.T) {
			s := newShell(t).inCgroup()
			s.ok("start --name a", "exit 0")
			s.ok("wait a", "")
			lock, err := os.Open(filepath.Join(s.state, "workloads", "lock"))
			testbed.Check(t, err)
			defer lock.Close()
			testbed.Check(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
			start := s.begin("start --name a", "hang")
			host := start.process()
			testbed.Await(t, "the supervisor to want the lock", func() bool {
				return slices.ContainsFunc(slices.Collect(procfs.Descendants(host.PID)), func(s procfs.Stat) bool { return hasOpen(s.PID, lock.Name()) })
			})
			host.Signal(sig)
			testbed.Await(t, "the signal to be taken", func() bool { return host.Exited() || host.Asleep() })
			testbed.Check(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_UN))
			start.wait()
			if start.status != 125 { // which it is if the leader was never seen to die of the signal
				start.want(status)
			}
			start.wantOneLine(cause)
		})
	}
}

func hasOpen(pid int, path string) bool {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	return slices.ContainsFunc(links, func(link string) bool {
		target, _ := os.Readlink(link)
		return target == path
	})
}
