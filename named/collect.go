package named

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/contain/contain/internal/state/ownerless"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/glob"
)

// CollectOptions says what [Collect] removes.
type CollectOptions struct {
	// OlderThan is how long ago a workload must have ended for its record and log
	// to be removed. Zero removes them all.
	OlderThan time.Duration
	// CgroupParent, if not empty, is the directory of the cgroup beneath which to
	// end workloads. Empty means the whole hierarchy.
	CgroupParent string
	// DryRun only finds out what would be removed.
	DryRun bool
}

// Garbage is one thing that [Collect] removed: a cgroup, a record, or both.
type Garbage struct {
	Name      string // of the workload, if it had one
	Cgroup    string // its directory, if it was still there
	Processes int    // that were in it
	// Stranded says that it was running, but its state directory had been deleted. Only its Name is known.
	Stranded bool
}

// Collect ends and removes the calling user's workloads, named or not, whose
// owners are all dead, and removes old and damaged records. A [Lost] workload that may
// still have processes is an error, and keeps its record until it is older than OlderThan. On Linux
// it also stops detached workloads whose state directory has been deleted.
//
// Otherwise it touches only a cgroup that bears contain's mark, belongs to the user, and
// whose lock nobody holds, so it is safe beside running and starting workloads.
// After an error it goes on with the rest, and still says what it removed.
func Collect(ctx context.Context, options CollectOptions) ([]Garbage, error) {
	entries, release, err := allEntries()
	if err != nil {
		return nil, err
	}
	defer release()
	cgroups, err := ownerless.Sweep(ctx, options.CgroupParent, options.DryRun)
	if err != nil {
		return nil, err
	}
	c := collection{options: options}
	stranded, err := ownerless.Stranded(ctx, options.CgroupParent, options.DryRun)
	for _, name := range stranded {
		c.garbage = append(c.garbage, Garbage{Name: name, Stranded: true})
	}
	for _, group := range cgroups {
		if err = errors.Join(err, group.Err); group.Err == nil {
			c.garbage = append(c.garbage, Garbage{Cgroup: group.Dir, Processes: group.Processes})
		}
	}
	for _, entry := range entries {
		if entryErr := c.consider(ctx, entry); entryErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", entry.Name, entryErr))
		}
	}
	return c.garbage, err
}

type collection struct {
	options CollectOptions
	garbage []Garbage
}

func (c *collection) consider(ctx context.Context, entry registry.Entry) (err error) {
	if entry.Live() {
		return nil
	}
	record, damage := entry.FinalRecord()
	swept := slices.IndexFunc(c.garbage, func(g Garbage) bool {
		return g.Cgroup != "" && glob.Beneath(record.Cgroup, g.Cgroup)
	})
	switch {
	case errors.Is(damage, fs.ErrNotExist) && !c.options.DryRun:
		return entry.RemoveIfHalfMade() // which was never a workload
	case errors.Is(damage, fs.ErrNotExist), errors.Is(damage, registry.ErrNewer):
		return nil
	case damage != nil:
	case !record.Lost() && record.Report != nil && time.Since(record.Ended) < c.options.OlderThan:
		return nil
	case record.Report == nil && record.Rebooted() && c.options.OlderThan > 0: // its log is kept as if it had ended now
		if c.options.DryRun {
			return nil
		}
		record.Ended, record.Report = time.Now(), lostReport(record, restarted)
		return errors.Join(ownerless.RemoveTempDirs(record.TempDirs), entry.Settle(record))
	case record.Lost() && swept < 0 && ownerless.Exists(record.Cgroup):
		return nil // it is out of scope, or its host is ending it
	case c.options.DryRun:
	default:
		// The record is all that says that processes may remain, so it stays for as long as any other.
		if err = ownerless.End(ctx, record); errors.Is(err, ownerless.ErrIncomplete) && time.Since(record.Started) >= c.options.OlderThan {
			err = errors.Join(fmt.Errorf("its supervisor was killed, and %w", err), ownerless.RemoveTempDirs(record.TempDirs))
		} else if errors.Is(err, ownerless.ErrIncomplete) {
			return incomplete(err)
		}
	}
	removed := true
	if !c.options.DryRun {
		var removeErr error
		removed, removeErr = entry.Remove()
		err = errors.Join(err, removeErr)
	}
	switch {
	case !removed:
	case swept >= 0 && c.garbage[swept].Cgroup == record.Cgroup:
		c.garbage[swept].Name = entry.Name
	default:
		c.garbage = append(c.garbage, Garbage{Name: entry.Name})
	}
	return err
}
