// Package ownerless finds and ends workloads whose host and supervisor are both dead.
package ownerless

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/backend/native"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// ErrOwned is matched by the error for a cgroup that someone still answers for.
var ErrOwned = errors.New("its cgroup still has an owner")

// ErrIncomplete is matched by the error for a workload that has no cgroup by
// which all of it can be found.
var ErrIncomplete = errors.New("some of its processes may still be running")

var errNoCgroup = fmt.Errorf("it had no cgroup, so %w", ErrIncomplete)

// End kills what is left of a lost workload. With no cgroup that is only what can
// still be traced to its leader or its mark, and the error matches [ErrIncomplete].
func End(ctx context.Context, record registry.Record) error {
	switch {
	case record.Backend == report.Job: // which died with its supervisor
		return nil
	case record.Cgroup != "":
		return endCgroup(ctx, record.Cgroup)
	case runtime.GOOS == "windows":
		return errNoCgroup
	}
	var leader wire.Started
	if record.ThisBoot() { // otherwise only the mark proves anything
		leader = wire.Started{PID: record.PID, Birth: record.Birth}
	}
	remains, _ := native.Remains(wire.Site{Backend: record.Backend, Mark: record.Mark}, leader, nil, false)
	backend.Kill(ctx, remains.Kill)
	return errNoCgroup
}

// A Cgroup is an ownerless workload's.
type Cgroup struct {
	Dir       string
	Processes int
	Err       error // why it could not be ended
}

// Exists reports whether the cgroup at dir, which may be empty, is still there.
func Exists(dir string) bool {
	_, err := os.Stat(dir)
	return err == nil
}
