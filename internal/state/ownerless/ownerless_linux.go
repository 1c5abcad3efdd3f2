package ownerless

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/backend/linux"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/wire"
)

func destroy(ctx context.Context, group cgroup.Group) error {
	if pids, _ := group.PIDs(); slices.Contains(pids, os.Getpid()) {
		return fmt.Errorf("this process is itself inside %s", group)
	}
	if !backend.Kill(ctx, linux.Remains(group, wire.Started{}, nil).Kill) {
		return fmt.Errorf("end %s: %w", group, cmp.Or(ctx.Err(), errors.New("it still has processes")))
	}
	dirs := notedTempDirs(group)
	return errors.Join(group.Remove(), RemoveTempDirs(dirs))
}

// tempDirsNote is the extended attribute of a cgroup that lists its workload's temporary
// directories. Each is followed by its link, and both end with a zero byte.
const tempDirsNote = "user.contain.tempdirs"

// NoteTempDirs leaves with a cgroup what [Sweep] needs to clean up after a workload that has no record.
func NoteTempDirs(group string, claims []wire.Claim) {
	var note []byte
	for _, claim := range claims {
		if claim.TempDir != "" {
			note = append(note, claim.TempDir+"\x00"+claim.Link+"\x00"...)
		}
	}
	if group != "" && note != nil {
		_ = unix.Setxattr(group, tempDirsNote, note, 0) // where this fails, so does the mark by which Sweep finds it
	}
}

func notedTempDirs(group cgroup.Group) (dirs []registry.TempDir) {
	note := make([]byte, 64<<10)
	n, _ := unix.Getxattr(string(group), tempDirsNote, note) // most have none
	for fields := strings.Split(string(note[:max(n, 0)]), "\x00"); len(fields) >= 2; fields = fields[2:] {
		dirs = append(dirs, registry.TempDir{Path: fields[0], Link: fields[1]})
	}
	return dirs
}

// endCgroup kills and removes the cgroup at dir, once it is proved to be an
// ownerless workload of this user's. It succeeds if the cgroup has gone.
func endCgroup(ctx context.Context, dir string) error {
	group, err := cgroup.Open(dir)
	if err == nil {
		var lock *os.File
		if lock, err = seize(group); err == nil {
			defer lock.Close()
			return destroy(ctx, group)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Sweep ends every such cgroup beneath top, or anywhere if top is empty.
func Sweep(ctx context.Context, top string, dryRun bool) ([]Cgroup, error) {
	if top != "" {
		group, err := cgroup.Open(top)
		if err != nil {
			return nil, err
		}
		return sweep(ctx, group, dryRun), ctx.Err()
	}
	var found []Cgroup
	if own, err := cgroup.Current(); err == nil {
		found = sweep(ctx, highest(own), dryRun)
	}
	if own, err := cgroup.OfV1(os.Getpid(), "pids"); err == nil { // which stands in where there is no cgroup v2
		found = append(found, sweep(ctx, highest(own), dryRun)...)
	}
	return found, ctx.Err()
}

func sweep(ctx context.Context, parent cgroup.Group, dryRun bool) (found []Cgroup) {
	children, _ := parent.Children() // it may have gone, or be closed to us
	for _, group := range children {
		if ctx.Err() != nil {
			break
		}
		lock, err := seize(group)
		if err != nil {
			found = append(found, sweep(ctx, group, dryRun)...)
			continue
		}
		pids, _ := group.PIDs() // only for show
		if !dryRun {
			err = destroy(ctx, group)
		}
		lock.Close()
		found = append(found, Cgroup{Dir: string(group), Processes: len(pids), Err: err})
	}
	return found
}

// highest returns the highest cgroup above group that this process can see.
func highest(group cgroup.Group) cgroup.Group {
	for group != "/" {
		if _, err := cgroup.Open(string(group.Parent())); err != nil {
			break
		}
		group = group.Parent()
	}
	return group
}

// seize proves that group is ours and ownerless, and returns its lock.
//
// A host locks a cgroup before it marks it, so looking at the mark first means
// that one which is still being made is never taken, nor its host held up.
func seize(group cgroup.Group) (*os.File, error) {
	foreign := fmt.Errorf("%s is not marked as a workload of this user's, so %w", group, ErrIncomplete)
	if !strings.HasPrefix(path.Base(string(group)), linux.Prefix) {
		return nil, foreign
	}
	dir, err := os.Open(string(group))
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	fd := int(dir.Fd())
	_, unmarked := unix.Fgetxattr(fd, linux.Mark, nil)
	switch {
	case unmarked != nil || unix.Fstat(fd, &stat) != nil || int(stat.Uid) != os.Geteuid():
		err = foreign
	case unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) != nil:
		err = ErrOwned
	}
	// Its owners may have removed it, and left, since it was opened.
	if _, gone := os.Stat(string(group)); gone != nil {
		err = gone
	}
	if err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}
