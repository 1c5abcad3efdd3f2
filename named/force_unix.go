//go:build unix

package named

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/state/ownerless"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/report"
)

// supervisorOf finds the supervisor of a live workload without its help, or else the keeper that has taken its place.
func supervisorOf(entry registry.Entry) (supervisor proc.Info, found bool) {
	record, err := entry.Record()
	if err != nil {
		return supervisor, false
	}
	if holder := record.Supervisor; holder.PID != 0 {
		supervisor, found = proc.ID{PID: holder.PID, Birth: holder.Birth}.Refresh()
		if holder = record.Keeper; holder.PID != 0 && (!found || supervisor.State == proc.Zombie) {
			supervisor, found = proc.ID{PID: holder.PID, Birth: holder.Birth}.Refresh()
		}
	} else {
		supervisor, found = supervisorAbove(proc.ID{PID: record.PID, Birth: record.Birth})
	}
	// While the lock is held, the leader has not passed to another parent.
	return supervisor, found && supervisor.PID > 1 && entry.Live()
}

// supervisorAbove serves for a record that does not name its supervisor.
func supervisorAbove(leader proc.ID) (proc.Info, bool) {
	info, found := leader.Refresh()
	for range 2 { // the init of a PID namespace may come between
		if !found {
			break
		}
		parent, err := proc.Find(info.Parent)
		if info, found = parent, err == nil; found && info.Name == helper.SupervisorTitle {
			return info, true
		}
	}
	return proc.Info{}, false
}

// keepAwake continues the workload's supervisor whenever it is stopped, until ctx is done.
func keepAwake(ctx context.Context, entry registry.Entry) {
	const interval = 250 * time.Millisecond
	for {
		select {
		case <-ctx.Done(): // as most are before the first look
			return
		case <-time.After(interval):
		}
		if supervisor, found := supervisorOf(entry); found && supervisor.State == proc.Stopped {
			_ = supervisor.Signal(syscall.SIGCONT) // a failure shows as silence
		}
	}
}

// force kills a workload whose supervisor cannot be asked to, and returns when
// it is no longer live. The supervisor is spared if it still works, since only it
// can prove that nothing is left, and write the report.
func force(ctx context.Context, entry registry.Entry, silence error) error {
	supervisor, found := supervisorOf(entry)
	record, err := entry.Record()
	if !entry.Live() {
		return nil
	} else if !found || err != nil {
		return silence
	}
	if record.Backend == report.Pgroup {
		_ = ownerless.End(ctx, record) // which can never say that it found everything
	}
	whileLive := func(kill func()) (ended bool) {
		return backend.Kill(ctx, func(int) backend.Progress {
			if !entry.Live() {
				return backend.Gone
			}
			kill()
			return backend.Stalled
		})
	}
	var refusal error
	if whileLive(func() { killBeneath(supervisor.ID, entry, record) }) || whileLive(func() { refusal = supervisor.Signal(syscall.SIGKILL) }) {
		return nil
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.Join(fmt.Errorf("%w, and cannot be killed", registry.ErrSilent), refusal)
}
