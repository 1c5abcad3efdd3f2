package cgroup

import (
	"context"
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
)

// Populated reports whether any living process is in the group. Zombies do not
// count, and a group that has been removed is empty.
func (g Group) Populated() (bool, error) {
	events, err := g.Counters("cgroup.events")
	if removed(err) && g.IsV1() { // which has no such file
		return g.holdsTasks(), nil
	} else if removed(err) {
		return false, nil
	}
	return events["populated"] != 0, err
}

// WaitEmpty blocks until the group is not populated or ctx is done.
func (g Group) WaitEmpty(ctx context.Context) error {
	if g.IsV1() {
		return g.pollEmpty(ctx)
	}
	err := g.Await(ctx, "cgroup.events", func(events map[string]uint64) bool { return events["populated"] == 0 })
	if removed(err) {
		return nil
	}
	return err
}

// Freeze suspends every process in the group, and returns once the kernel has
// done so. A frozen process can still be killed.
func (g Group) Freeze(ctx context.Context) error {
	if err := g.write("cgroup.freeze", "1"); err != nil {
		return err
	}
	return g.Await(ctx, "cgroup.events", func(events map[string]uint64) bool { return events["frozen"] != 0 })
}

// Thaw undoes [Group.Freeze].
func (g Group) Thaw() error { return g.write("cgroup.freeze", "0") }

// Await blocks until done accepts the [Group.Counters] of an events file, such as
// memory.events, or ctx is done. It does not poll; the kernel may delay the news
// of a change by some 10 ms.
func (g Group) Await(ctx context.Context, name string, done func(map[string]uint64) bool) error {
	file, err := os.OpenFile(g.File(name), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return procfs.Await(ctx, file, func() (bool, error) {
		counters, err := g.Counters(name)
		return err == nil && done(counters), err
	})
}
