package tree

import (
	"syscall"

	"github.com/contain/contain/internal/isolate"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/subreaper"
)

// launched is a leader that is running.
type launched struct {
	leader int
	// In a PID namespace, the leader is a child of its init, which relays its changes.
	init    int
	changes <-chan subreaper.Change
}

// launch starts the leader, in isolation if that was asked for.
func launch(start *lease.Start, attr *syscall.ProcAttr) (launched, error) {
	plan := start.Isolation.Plan
	if plan == nil {
		pid, err := execute(start, attr, spawner(start))
		return launched{leader: pid}, err
	}
	defer plan.Close()
	// It is the leader that must know its PID, and not the helper that is spawned here.
	plan.ListenPID, start.Service.ListenPID = start.Service.ListenPID, false
	var child launched
	_, err := execute(start, attr, func(path string, argv []string, attr *syscall.ProcAttr) (int, error) {
		isolated, err := isolate.Start(plan, path, argv, attr, spawner(start))
		if err == nil {
			child = launched{leader: isolated.Leader, init: isolated.Init, changes: isolated.Changes}
		}
		return child.leader, err
	})
	return child, err
}
