// Package ownerless finds and ends workloads whose host and supervisor are both dead.
package ownerless

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/backend/native"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// ErrOwned is matched by the error for a cgroup that someone still answers for.
var ErrOwned = errors.New("its cgroup still has an owner")

// ErrIncomplete is matched by the error for a workload that has no cgroup by
// which all of it can be found.
var ErrIncomplete = errors.New("some of its processes may still be running")

var errNoCgroup = fmt.Errorf("it had no cgroup, so %w", ErrIncomplete)

// HowToForget is the remedy for [ErrIncomplete].
const HowToForget = `once you know that none is left, "contain gc --older-than 0" forgets it`

// End kills what is left of a workload that is not live, and removes its temporary
// directories. With no cgroup it kills only what can still be traced to the leader or
// the mark, and unless that is proved to be all, the error matches [ErrIncomplete].
func End(ctx context.Context, record registry.Record) error {
	if record.Lost() {
		if err := kill(ctx, record); err != nil {
			return err
		}
	} else if record.Report != nil { // whose writer has removed them
		return nil
	}
	return RemoveTempDirs(record.TempDirs)
}

// RemoveTempDirs removes those of a workload whose supervisor could not.
func RemoveTempDirs(dirs []registry.TempDir) error {
	var claims []wire.Claim
	for _, dir := range dirs {
		// A damaged record must not cost anyone another directory.
		id, ours := strings.CutPrefix(dir.Path[strings.LastIndexByte(dir.Path, os.PathSeparator)+1:], "contain-")
		if ours && len(id) == 16 && strings.Trim(id, "0123456789abcdef") == "" {
			claims = append(claims, wire.Claim{TempDir: dir.Path, Link: dir.Link})
		}
	}
	return scratch.Disclaim(claims)
}

func kill(ctx context.Context, record registry.Record) error {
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
	return ProveGone(record)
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
