//go:build unix

package wrapper

import (
	"os"

	"github.com/contain/contain/internal/sys/proc"
)

// hasNeighbours reports whether the wrapper's job has a living process that is
// not one of its ancestors: a pager, say, which may have set the terminal's modes.
func hasNeighbours() bool {
	table, err := proc.List()
	self, ok := proc.Info{}, err == nil
	if ok {
		self, ok = table.Find(os.Getpid())
	}
	own := map[int]bool{}
	for p := self; ok && !own[p.PID]; p, ok = table.Find(p.Parent) {
		own[p.PID] = true
	}
	for _, pid := range table.PIDs {
		if p, ok := table.Find(pid); ok && p.Group == self.Group && p.State != proc.Zombie && !own[pid] && p.Parent != self.PID {
			return true
		}
	}
	return false
}
