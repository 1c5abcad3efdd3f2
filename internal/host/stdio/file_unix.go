//go:build unix

package stdio

import (
	"os"
	"slices"
	"strings"

	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/report"
)

// polls reports whether any process of the workload may be waiting for input to
// become ready. If none is, what is typed is for a neighbour, or for the shell afterwards.
func (s *Streams) polls() bool {
	members, _ := s.needs.Members() // one that has ended wants nothing
	return slices.ContainsFunc(members, func(p report.Process) bool {
		if p.State != "" && p.State != report.State(proc.Sleeping) {
			return false
		}
		// Only the main thread's wait is known, and beside a futex another may poll.
		return p.WaitChannel == "" || slices.ContainsFunc([]string{"poll", "select", "futex", "cqring"}, func(wait string) bool {
			return strings.Contains(p.WaitChannel, wait)
		})
	})
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
