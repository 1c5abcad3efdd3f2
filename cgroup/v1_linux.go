package cgroup

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
)

// ErrNotV1 is matched by the error of [OfV1] for a controller that no hierarchy of version 1 has.
var ErrNotV1 = errors.New("not on cgroup v1")

// OfV1 returns a process's group in the hierarchy of version 1 that has a controller, such as "memory".
//
// Such a group can be created, entered, listed, signalled and removed. It cannot be
// frozen, has no controllers to enable, and is slower to enter and to wait for.
func OfV1(pid int, controller string) (Group, error) {
	memberships, err := procfs.ReadFile("/proc/" + strconv.Itoa(pid) + "/cgroup")
	if err != nil {
		return "", err
	}
	member, ok := v1Path(string(memberships), controller)
	if !ok {
		return "", fmt.Errorf("the %s controller is %w", controller, ErrNotV1)
	}
	table, err := procfs.Mounts()
	if err != nil {
		return "", err
	}
	for _, m := range slices.Backward(table) {
		if m.Type == "cgroup" && slices.Contains(strings.Split(m.Options, ","), controller) {
			if g, ok := (mount{root: m.Root, point: m.Point}).locate(member, pid == unix.Getpid()); ok {
				return g, nil
			}
		}
	}
	return "", fmt.Errorf("the %s controller is bound to cgroup v1, and no mount shows its cgroup %s", controller, member)
}

func v1Path(memberships, controller string) (string, bool) {
	for line := range strings.Lines(memberships) {
		if fields := strings.SplitN(line, ":", 3); len(fields) == 3 && slices.Contains(strings.Split(fields[1], ","), controller) {
			return strings.TrimSuffix(fields[2], "\n"), true
		}
	}
	return "", false
}

// IsV1 reports whether g exists, in a hierarchy of version 1.
func (g Group) IsV1() bool {
	var filesystem unix.Statfs_t
	return unix.Statfs(string(g), &filesystem) == nil && filesystem.Type == unix.CGROUP_SUPER_MAGIC
}

// holdsTasks takes a list that cannot be read for one that is not empty.
func (g Group) holdsTasks() bool {
	tasks, err := g.read("tasks")
	children, _ := g.Children() // it may have gone
	return len(tasks) > 0 || (err != nil && !removed(err)) || slices.ContainsFunc(children, Group.holdsTasks)
}

func (g Group) pollEmpty(ctx context.Context) error {
	for pause := time.Millisecond; g.holdsTasks(); pause = min(2*pause, 100*time.Millisecond) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
	return nil
}

// tiedNote is the extended attribute that lists the groups of [Group.Tie], with zero bytes between.
const tiedNote = "user.contain.v1"

// Tie has [Group.Remove] remove others too, in whichever process it is called. They are
// groups of version 1 with the same last name as g, and need not exist yet. It needs Linux 5.7.
func (g Group) Tie(others ...Group) error {
	var names []string
	for _, other := range others {
		names = append(names, string(other))
	}
	return unix.Setxattr(string(g), tiedNote, []byte(strings.Join(names, "\x00")), 0)
}

func (g Group) removeTied() (err error) {
	var note [3 * unix.PathMax]byte
	n, _ := unix.Getxattr(string(g), tiedNote, note[:]) // most have none
	for name := range strings.SplitSeq(string(note[:max(n, 0)]), "\x00") {
		// A workload can write the note, so it must not lead to anyone else's group.
		if other := Group(name); path.Base(name) == path.Base(string(g)) && path.IsAbs(name) && other.IsV1() {
			err = errors.Join(err, other.removeAlone())
		}
	}
	return err
}

// removeAlone follows no ties, which could lead round in a circle.
func (g Group) removeAlone() error { return g.remove(Group.removeAlone) }
