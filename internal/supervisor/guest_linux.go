package supervisor

import (
	"context"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/sys/reserve"
	"github.com/contain/contain/internal/wire"
)

func init() { enter(helper.GuestRole, runGuest) }

// runGuest is the life of a guest, the parent of a command in a job. It launches one
// command after another, reaps their processes and tells what it has seen. It keeps no
// time and writes no result: that is done outside, where a command cannot hold it up.
func runGuest() error {
	self := newProcess()
	lease, err := wire.Inherit[wire.Notice, wire.Request](true)
	if err != nil {
		return err
	}
	reserve.Threads(reserve.Basic)
	requests := newSupervisor(lease, self).requests
	for request := range requests {
		if request.Start == nil { // it crossed with the end of its command
			continue
		}
		tree, err := self.launch(request.Start)
		for _, file := range request.Start.Files {
			file.Close() // or its reader would never see the end
		}
		// A failure to send shows as the end of the requests.
		if err != nil {
			_ = lease.Send(wire.Notice{StartFailed: wire.Fail(wire.Supervising, err)})
			continue
		}
		_ = lease.Send(wire.Notice{Started: new(tree.Leader())})
		reportChanges(tree, lease, requests)
		outcome := &wire.Outcome{Reusable: self.reusable()}
		outcome.Report.Usage, err = tree.Close()
		outcome.Unclean = wire.Fail(wire.Supervising, err)
		_ = lease.Send(wire.Notice{Finished: outcome})
	}
	return nil
}

// reportChanges returns when the tree is empty. If the lease ends first, it kills the tree.
func reportChanges(tree backend.Tree, lease lease, requests <-chan wire.Request) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for killing := false; ; {
		select {
		case event := <-tree.Events():
			if event.Empty {
				return
			}
			_ = lease.Send(wire.Notice{Changed: &event})
		case request, ok := <-requests:
			if !ok {
				requests = nil
			}
			switch stop := request.Stop; {
			case killing:
			case !ok || (stop != nil && stop.Manner == wire.Forced):
				killing = true
				go backend.Kill(ctx, tree.Kill)
			case stop != nil:
				tree.Stop(stop.Signal, false)
			}
		}
	}
}
