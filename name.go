package contain

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/contain/contain/internal/ownerless"
	"github.com/contain/contain/internal/registry"
	"github.com/contain/contain/report"
)

// planName has the supervisor register the workload, and so answer for it.
func (r *run) planName() (err error) {
	c, naming := r.cmd, &r.start.Naming
	if err := r.planDetachment(); err != nil {
		return err
	}
	if c.Name == "" {
		r.nameLeftovers()
		return nil
	}
	if err := registry.CheckName(c.Name); err != nil {
		return err
	}
	if naming.StateDir, err = registry.DefaultDir(); err != nil {
		return fmt.Errorf("state directory: %w", err)
	}
	naming.Name, naming.ID, naming.FailLeftovers = c.Name, registry.NewID(), c.Leftovers == FailLeftovers
	r.amendments = append(r.amendments, func(result *Result) {
		if result.Reason == report.SupervisorLost {
			r.correctRecord(result)
		}
	})
	return r.endLostNamesake()
}

// nameLeftovers makes up a name for leftovers, in case they are kept.
func (r *run) nameLeftovers() {
	if r.cmd.Leftovers != KeepLeftovers {
		return
	}
	dir, err := registry.DefaultDir()
	if err != nil {
		return // they are kept all the same
	}
	naming := &r.start.Naming
	naming.StateDir, naming.ID, naming.IfKept = dir, registry.NewID(), true
	if naming.Name = filepath.Base(r.cmd.Path) + "-" + naming.ID[:6]; registry.CheckName(naming.Name) != nil {
		naming.Name = "kept-" + naming.ID[:6]
	}
}

// endLostNamesake ends what remains of an earlier workload of the same name,
// which would otherwise hold its ports with nothing left to find it by.
func (r *run) endLostNamesake() error {
	names, err := registry.Create(r.start.Naming.StateDir)
	if err != nil {
		return err
	}
	defer names.Close()
	entry, err := names.Find(r.cmd.Name)
	if err != nil {
		return nil //nolint:nilerr // the supervisor's claim decides
	}
	record, err := entry.FinalRecord()
	if err != nil || !record.Lost() {
		return nil //nolint:nilerr // nothing is known to remain
	}
	err = ownerless.End(r.context(), record)
	if err != nil && !errors.Is(err, ownerless.ErrOwned) && !errors.Is(err, ownerless.ErrIncomplete) {
		return fmt.Errorf("an earlier %s lost its supervisor, and cannot be ended: %w", entry.Name, err)
	}
	return nil
}

// withEntry calls use with the workload's entry in the registry.
func (r *run) withEntry(use func(registry.Entry) error) error {
	if r.cmd.Name == "" {
		return nil
	}
	naming := r.start.Naming
	names, err := registry.Open(naming.StateDir)
	if err != nil {
		return err
	}
	defer names.Close()
	return use(names.Entry(naming.Name, naming.ID))
}

// announceReady tells the supervisor of a named workload that it is no longer starting.
func (r *run) announceReady() error {
	return r.withEntry(func(entry registry.Entry) error {
		ctx, cancel := context.WithTimeout(r.alive, launchPatience)
		defer cancel()
		_, err := entry.Call(ctx, registry.Ready)
		return err
	})
}

// correctRecord stores a result that the host knows better than the supervisor did.
func (r *run) correctRecord(result *Result) {
	_ = r.withEntry(func(entry registry.Entry) error { // the name may have passed to another
		record, err := entry.Record()
		if err != nil {
			return err
		}
		record.Ended, record.Report = time.Now(), result
		return entry.Settle(record)
	})
}
