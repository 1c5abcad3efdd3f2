//go:build unix

package ownerless

import (
	"fmt"
	"os"

	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/report"
)

// ProveGone returns nil if no process on the machine can be one of a lost workload
// that had no cgroup. Otherwise the error matches [ErrIncomplete].
//
// Whatever is left of such a workload is younger than its supervisor, and descends
// from an orphan, whose new parent is older than the supervisor.
func ProveGone(record registry.Record) error {
	since := record.Supervisor.Birth
	if first, err := proc.Find(1); err != nil || since == 0 || first.Birth > since || !record.ThisBoot() {
		return errNoCgroup // not every process can be seen, or dated
	}
	for range 2 { // one that forks and exits can slip past a single pass
		table, err := proc.List()
		if err != nil {
			return errNoCgroup
		}
		if found := suspects(table, since, record.Detached); len(found) > 0 {
			return fmt.Errorf("%w; these may or may not be its: %s", errNoCgroup, printable.List(found, len(found)))
		}
	}
	return nil
}

// suspects lists the processes that could be orphans of a workload that began at since.
// One that had a session of its own can have no process in an older session.
func suspects(table proc.Table, since uint64, ownSession bool) (found []report.Process) {
	var young []proc.Info
	olderSessions := map[int]bool{}
	for _, pid := range table.PIDs {
		switch p, ok := table.Find(pid); {
		case !ok || p.State == proc.Zombie:
		case p.Birth < since:
			olderSessions[p.Session] = true
		case p.PID != os.Getpid() && p.Parent != 0:
			young = append(young, p)
		}
	}
	for _, p := range young {
		parent, ok := table.Find(p.Parent)
		kernel := ok && parent.Parent == 0 && parent.Name == "kthreadd"
		if (!ok || parent.Birth <= since) && !kernel && (!ownSession || !olderSessions[p.Session]) {
			found = append(found, report.Process{PID: p.PID, Name: p.Name})
		}
	}
	return found
}
