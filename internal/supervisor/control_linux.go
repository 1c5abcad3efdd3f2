package supervisor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/idle"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/procfs"
	"github.com/contain/contain/report"
)

// pausePatience bounds the wait for a process that is stuck in the kernel.
const pausePatience = 5 * time.Second

func (w *workload) freezer() (cgroup.Group, error) {
	if site := w.config.Site; site.Cgroup == "" {
		return "", fmt.Errorf("the %s back end has no cgroup to freeze: %w", site.Backend, errors.ErrUnsupported)
	}
	return cgroup.Group(w.config.Site.Cgroup), nil
}

func (w *workload) pause() error {
	group, err := w.freezer()
	if err != nil {
		return err
	}
	// The freeze is begun in the loop, so that it cannot follow the thaw of an
	// ending, and is awaited outside, so that it cannot delay a deadline.
	expired, expire := context.WithCancel(w.ctx)
	expire()
	err = errEnding
	w.post(func() {
		if !w.machine.Ending() {
			err = group.Freeze(expired)
		}
	})
	if !errors.Is(err, context.Canceled) {
		return err
	}
	ctx, cancel := context.WithTimeout(w.ctx, pausePatience)
	defer cancel()
	err = group.Await(ctx, "cgroup.events", func(events map[string]uint64) bool { return events["frozen"] != 0 })
	switch {
	case w.ctx.Err() != nil:
		return errEnding
	case err != nil:
		return errors.Join(fmt.Errorf("not every process had stopped after %v", pausePatience), group.Thaw())
	}
	return nil
}

func (w *workload) resume() error {
	group, err := w.freezer()
	if err == nil && !w.post(func() { err = group.Thaw() }) {
		return errEnding
	}
	return err
}

// glance is the tree's Sample without its I/O, which takes a walk of every process.
func (w *workload) glance() idle.Sample {
	if group, err := w.freezer(); err == nil {
		stat, statErr := group.Counters("cpu.stat")
		events, eventsErr := group.Counters("cgroup.events")
		if statErr == nil && eventsErr == nil {
			return idle.Sample{CPU: time.Duration(stat["usage_usec"]) * time.Microsecond, Paused: events["frozen"] != 0}
		}
	}
	return w.tree.Sample()
}

// memoryInUse falls back on the members' resident sizes, which count a shared page more than once.
func memoryInUse(site lease.Site, members []report.Process) *uint64 {
	if site.Cgroup != "" {
		if current, err := cgroup.Group(site.Cgroup).Counters("memory.current"); err == nil {
			return new(current[""])
		}
	}
	var total uint64
	for _, member := range members {
		if stat, err := procfs.ReadStat(member.PID); err == nil {
			total += uint64(stat.Resident)
		}
	}
	return &total
}
