package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/contain/contain/internal/state/caplog"
	"github.com/contain/contain/internal/state/ownerless"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/wire"
)

const minLogLimit = 1 << 10

// planName has the supervisor register the workload, and so answer for it.
func (p *plan) planName(ctx context.Context) (err error) {
	naming := &p.Start.Naming
	if err := p.planDetachment(); err != nil {
		return err
	}
	if naming.Name == "" {
		p.nameLeftovers()
		return nil
	}
	if err := registry.CheckName(naming.Name); err != nil {
		return err
	}
	if naming.StateDir, err = registry.DefaultDir(); err != nil {
		return fmt.Errorf("state directory: %w", err)
	}
	naming.ID = registry.NewID()
	if err := endLostNamesake(ctx, *naming); err != nil || !p.Restart {
		return err
	}
	if err := registry.With(naming.Name, func(old registry.Entry) error { return old.HandOverLog(naming.ID) }); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// planDetachment cuts the workload's ties to the host, but for the lease.
func (p *plan) planDetachment() error {
	switch streams := p.Stdio; {
	case !p.Detach && p.LogLimit != 0:
		return errors.New("LogLimit has no effect without Detach")
	case !p.Detach:
		return nil
	case p.Start.Naming.Name == "":
		return errors.New("a detached workload needs a name")
	case streams.Stdin != nil || streams.Stdout != nil || streams.Stderr != nil:
		return errors.New("a detached workload has a log, and no Stdin, Stdout or Stderr")
	case p.LogLimit != 0 && p.LogLimit < minLogLimit:
		return fmt.Errorf("a log limit of %d bytes is below the least, %d", p.LogLimit, minLogLimit)
	}
	p.Start.Inheritance.NoDescriptors = true
	p.Start.Naming.Log = &wire.Log{Limit: cmp.Or(p.LogLimit, caplog.DefaultLimit)}
	if p.Start.Policy.Leftovers == wire.Keep { // there is no later release for them to await
		p.Start.Policy.Leftovers = wire.Wait
	}
	return nil
}

// nameLeftovers makes up a name for leftovers, in case they are kept.
func (p *plan) nameLeftovers() {
	if p.Start.Policy.Leftovers != wire.Keep || p.job != nil {
		return
	}
	dir, err := registry.DefaultDir()
	if err != nil {
		return // they are kept all the same
	}
	naming := &p.Start.Naming
	naming.StateDir, naming.ID, naming.IfKept = dir, registry.NewID(), true
	if naming.Name = filepath.Base(p.Start.Path) + "-" + naming.ID[:6]; registry.CheckName(naming.Name) != nil {
		naming.Name = "kept-" + naming.ID[:6]
	}
}

// endLostNamesake ends what remains of an earlier workload of the same name,
// which would otherwise hold its ports with nothing left to find it by.
func endLostNamesake(ctx context.Context, naming wire.Naming) error {
	names, err := registry.Create(naming.StateDir)
	if err != nil {
		return err
	}
	defer names.Close()
	entry, err := names.Find(naming.Name)
	if err != nil {
		return nil //nolint:nilerr // the supervisor's claim decides
	}
	record, err := entry.FinalRecord()
	if err != nil {
		return nil //nolint:nilerr // nothing is known to remain
	}
	err = ownerless.End(ctx, record)
	if errors.Is(err, ownerless.ErrIncomplete) {
		return fmt.Errorf("an earlier %s lost its supervisor, and %w; %s", entry.Name, err, ownerless.HowToForget)
	} else if err != nil && !errors.Is(err, ownerless.ErrOwned) {
		return fmt.Errorf("an earlier %s lost its supervisor, and cannot be ended: %w", entry.Name, err)
	}
	return nil
}

// withEntry calls use with the workload's entry in the registry, if it has one.
func (p *plan) withEntry(use func(registry.Entry) error) error {
	naming := p.Start.Naming
	if naming.Name == "" {
		return nil
	}
	names, err := registry.Open(naming.StateDir)
	if err != nil {
		return err
	}
	defer names.Close()
	return use(names.Entry(naming.Name, naming.ID))
}

// LogTail returns the last lines of a detached workload's log, or as much as can be read.
func (s *Session) LogTail(lines int) (tail []byte) {
	_ = s.withEntry(func(entry registry.Entry) error {
		dir, err := entry.OpenDir()
		if err != nil {
			return err
		}
		defer dir.Close()
		log, err := caplog.Open(dir)
		if err != nil {
			return err
		}
		defer log.Close()
		if err = log.SeekTail(lines); err == nil {
			tail, err = io.ReadAll(log)
		}
		return err
	})
	return tail
}
