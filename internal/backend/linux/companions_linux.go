package linux

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/contain/contain/internal/helper/companion"
	"github.com/contain/contain/internal/private"
	"github.com/contain/contain/internal/sandbox/guard"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
	"github.com/contain/contain/subreaper"
)

func startCompanions(start *wire.Start, attr *syscall.ProcAttr) (*private.Holder, companion.Set, error) {
	if start.Namespaces != nil {
		return private.Start(start, attr, &reaping)
	}
	set, err := startOthers(start)
	return nil, set, err
}

// startOthers also joins a sandbox to its guard and its watcher. Were the host to make that socket,
// its copy would outlast a dead watcher, and the sandbox would wait for an answer for ever.
func startOthers(start *wire.Start) (companion.Set, error) {
	for i, c := range start.Companions {
		if c.Role == guard.Role {
			watch := *start.Isolation.Watch
			if g := start.Isolation.Plan.Sandbox.Guard; g != nil {
				pair, err := descriptor.SocketPair(syscall.SOCK_STREAM)
				if err != nil {
					return nil, err
				}
				start.Isolation.Watch.Covers = g.Covers
				watch.Covers, watch.Socket, g.Socket = g.Covers, os.NewFile(uintptr(pair[0]), "guard"), os.NewFile(uintptr(pair[1]), "guarded")
			}
			start.Companions[i].Guard = &watch
		}
		if c.Explain != nil {
			pair, err := descriptor.SocketPair(syscall.SOCK_STREAM)
			if err != nil {
				return nil, err
			}
			c.Explain.Socket = os.NewFile(uintptr(pair[0]), "watcher")
			start.Isolation.Plan.Sandbox.Watched.Socket = os.NewFile(uintptr(pair[1]), "watched")
		}
	}
	return companion.Start(start.Companions, &reaping)
}

// Companions are children too, so with them "no child is left" comes in two
// steps. The tree is empty when the list of children holds nobody else, and the
// kernel confirms that once the companions have gone.

// onlyCompanions reports whether companions are all the children that remain.
// Only the reaper may call it: no child leaves the list while that is reading.
func (t *tree) onlyCompanions() bool {
	for {
		companions := t.companions.PIDs()
		if len(companions) == 0 {
			return false
		}
		children := procfs.Children(os.Getpid())
		if slices.ContainsFunc(children, func(pid int) bool { return !slices.Contains(companions, pid) }) {
			return false
		}
		if len(children) >= len(companions) {
			return true
		}
		time.Sleep(retryPause) // the list could not be read
	}
}

// reapRest takes the reaper's place once only companions are left.
func (t *tree) reapRest(collect func(subreaper.Change)) {
	childless := make(chan struct{})
	t.childless.Store(&childless)
	go func() {
		defer close(childless)
		for remaining := true; remaining; {
			subreaper.Wait()
			reaping.Lock()
			remaining = subreaper.Reap(collect)
			reaping.Unlock()
		}
	}()
}

func (t *tree) WatchCompanions(lost func(), audit func(report.Event)) {
	t.companions.Watch(lost, audit)
}

func (t *tree) Findings(question wire.Brief) ([]wire.Findings, error) {
	all, lost := t.companions.Findings(question)
	last := question.Finish && question.Command == 0 && !slices.ContainsFunc(all, func(f wire.Findings) bool { return f.Pending })
	if childless := t.childless.Load(); last && childless != nil {
		select {
		case <-*childless:
		case <-time.After(companion.Patience):
			lost = cmp.Or(lost, errors.New("left its supervisor with a child that could not be ended"))
		}
	}
	return all, lost
}
