package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/gateway/network"
	"github.com/contain/contain/internal/state/caplog"
	"github.com/contain/contain/internal/state/ownerless"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// answerPatience is how long the supervisor of a named workload has to answer.
const answerPatience = 10 * time.Second

// planName has the supervisor register the workload, and so answer for it.
func (r *run) planName(ctx context.Context) (naming wire.Naming, err error) {
	c := r.config
	if c.Name == "" {
		return r.nameLeftovers(), nil
	} else if err := registry.CheckName(c.Name); err != nil {
		return naming, err
	}
	naming = wire.Naming{Name: c.Name, ID: registry.NewID()}
	if naming.StateDir, err = registry.DefaultDir(); err != nil {
		return naming, fmt.Errorf("state directory: %w", err)
	}
	if c.Detach {
		description, err := c.Describe()
		if err != nil {
			return naming, err
		}
		naming.Description, naming.Env = string(description), r.Inherited
		if c.Sandbox != nil && !c.Sandbox.HostNetwork { // a restart takes the proxy and the secrets from its own caller
			naming.Env = network.WithoutSecrets(network.WithoutProxy(naming.Env), c)
		}
	}
	return naming, endLostNamesake(ctx, naming)
}

// nameLeftovers makes up a name for leftovers, in case they are kept.
func (r *run) nameLeftovers() (naming wire.Naming) {
	if r.config.Ending.Leftovers != config.Keep || r.job != nil {
		return naming
	}
	dir, err := registry.DefaultDir()
	if err != nil {
		return naming // they are kept all the same
	}
	naming = wire.Naming{StateDir: dir, ID: registry.NewID(), IfKept: true}
	if naming.Name = filepath.Base(r.config.Path) + "-" + naming.ID[:6]; registry.CheckName(naming.Name) != nil {
		naming.Name = "kept-" + naming.ID[:6]
	}
	return naming
}

func isLive(name string) (live bool) {
	_ = registry.With(name, func(entry registry.Entry) error { // it fails if there is none
		live = entry.Live()
		return nil
	})
	return live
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
func (r *run) withEntry(use func(registry.Entry) error) error {
	naming := r.naming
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

// Interim returns the report of a running workload as it stands. Its leftovers are
// all of its processes, and its reason is empty unless its ending has begun.
func Interim(ctx context.Context, name string) (result *report.Report, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerPatience, registry.ErrSilent)
	defer cancel()
	err = registry.With(name, func(entry registry.Entry) error {
		response, err := entry.Call(ctx, registry.Interim)
		s := response.Snapshot
		if err != nil || s == nil || s.Report == nil {
			return cmp.Or(err, errors.New("it has just ended"))
		}
		result = s.Report
		result.Leftovers, result.LeftoverCount = s.Members, len(s.Members)
		return nil
	})
	return result, err
}
