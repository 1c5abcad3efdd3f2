package linux

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
)

const (
	// killPatience is how long after the news of a shortage the kernel may take to kill.
	killPatience = 2 * time.Second
	// killPause separates two looks meanwhile.
	killPause = 20 * time.Millisecond
	// killsNote, with a child's name, is the extended attribute that has the kills in that child.
	killsNote = "user.contain.kills."
)

// A v1Meter reads a workload's groups of cgroup v1 in the terms of cgroup v2.
type v1Meter struct {
	memory, cpu, pids cgroup.Group // each may be ""

	// A group hears of its ancestors' shortages too, so its own are those of which its parent does not.
	own, above *shortages

	mu    sync.Mutex
	kills map[string]uint64 // by child, since each group counts for itself alone
}

func newV1Meter(v1 wire.V1) *v1Meter {
	return &v1Meter{memory: cgroup.Group(v1.Memory), cpu: cgroup.Group(v1.CPU), pids: cgroup.Group(v1.PIDs), kills: map[string]uint64{}}
}

// listen comes before the launch, since the kernel keeps no count of shortages.
func (v *v1Meter) listen() (err error) {
	if v.memory == "" {
		return nil
	}
	v.above, _ = listenForShortages(v.memory.Parent()) // if it is closed to us, its shortages pass for ours
	if v.own, err = listenForShortages(v.memory); err != nil {
		v.close()
		return wire.Fail(wire.Placing, fmt.Errorf("cannot watch the limit on memory: %w", err))
	}
	return nil
}

func (v *v1Meter) close() {
	for _, s := range []*shortages{v.own, v.above} {
		if s != nil {
			s.events.Close()
		}
	}
}

// counters returns what a file of cgroup v2 would hold, if cgroup v1 has its controller.
func (v *v1Meter) counters(file string) (_ map[string]uint64, ok bool) {
	read := func(g cgroup.Group, name string) (map[string]uint64, bool) {
		counters, _ := g.Counters(name) // nil, as for any that is missing
		return counters, true
	}
	switch {
	case v.pids != "" && strings.HasPrefix(file, "pids."):
		return read(v.pids, file)
	case v.memory == "":
	case file == "memory.peak":
		return read(v.memory, "memory.max_usage_in_bytes")
	case file == "memory.current":
		return read(v.memory, "memory.usage_in_bytes")
	case file == "memory.max":
		return read(v.memory, "memory.limit_in_bytes")
	case file == "memory.events":
		return map[string]uint64{"oom_kill": v.countKills()}, true
	case file == "memory.events.local":
		all := v.own.count() // first, because the parent hears first
		return map[string]uint64{"oom": all - min(all, v.above.count())}, true
	}
	return nil, false
}

// countKills counts those in the workload's group and beneath it.
func (v *v1Meter) countKills() (total uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	note := func(name string, n uint64) {
		if n > v.kills[name] {
			v.kills[name] = n
		}
	}
	control, err := v.memory.Counters("memory.oom_control")
	if _, counted := control["oom_kill"]; !counted && err == nil { // before Linux 4.13
		return v.own.count()
	}
	note(".", control["oom_kill"])
	children, _ := v.memory.Children() // it may have gone
	for _, child := range children {
		note(path.Base(string(child)), killsBeneath(child))
	}
	// These come last, because a group leaves its note before it goes.
	var names [4096]byte
	size, _ := unix.Listxattr(string(v.memory), names[:])
	for attribute := range strings.SplitSeq(string(names[:max(size, 0)]), "\x00") {
		if name, ok := strings.CutPrefix(attribute, killsNote); ok {
			var count [8]byte
			_, _ = unix.Getxattr(string(v.memory), attribute, count[:])
			note(name, binary.NativeEndian.Uint64(count[:]))
			if v.own != nil { // another meter only looks on
				_ = unix.Removexattr(string(v.memory), attribute)
			}
		}
	}
	for _, n := range v.kills {
		total += n
	}
	return total
}

func killsBeneath(g cgroup.Group) uint64 {
	control, _ := g.Counters("memory.oom_control") // it may have gone
	total := control["oom_kill"]
	children, _ := g.Children()
	for _, child := range children {
		total += killsBeneath(child)
	}
	return total
}

// noteKills leaves the count with an enclosing workload, before the group takes it away.
func (v *v1Meter) noteKills() {
	if above := string(v.memory.Parent()); v.memory != "" && strings.HasPrefix(path.Base(above), Prefix) {
		if n := v.countKills(); n > 0 {
			_ = unix.Setxattr(above, killsNote+path.Base(string(v.memory)), binary.NativeEndian.AppendUint64(nil, n), 0) // from Linux 5.7
		}
	}
}

// throttled is nil without a limit on speed.
func (v *v1Meter) throttled() map[string]uint64 {
	if v.cpu == "" {
		return nil
	}
	stat, _ := v.cpu.Counters("cpu.stat")
	if nanoseconds, ok := stat["throttled_time"]; ok {
		return map[string]uint64{"throttled_usec": nanoseconds / 1000}
	}
	return nil
}

// awaitKill is [cgroup.Group.Await] for memory.events. The news of a shortage comes before the kill, of which none comes.
func (v *v1Meter) awaitKill(ctx context.Context, done func(map[string]uint64) bool) {
	var heard uint64
	for procfs.Await(ctx, v.own.events, func() (bool, error) { return v.own.count() > heard, nil }) == nil {
		heard = v.own.count()
		for pause, began := time.Millisecond/4, time.Now(); time.Since(began) < killPatience && ctx.Err() == nil; pause = min(2*pause, killPause) {
			time.Sleep(pause)
			if done(map[string]uint64{"oom_kill": v.countKills()}) {
				return
			}
		}
	}
}

// shortages counts the times that a group, or one above it, has reached its limit on memory. The nil one counts none.
type shortages struct {
	events *os.File // an eventfd
	total  atomic.Uint64
}

func listenForShortages(g cgroup.Group) (*shortages, error) {
	control, err := os.Open(g.File("memory.oom_control"))
	if err != nil {
		return nil, err
	}
	defer control.Close()
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	if err := procfs.WriteFile(g.File("cgroup.event_control"), fmt.Sprint(fd, control.Fd())); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return &shortages{events: os.NewFile(uintptr(fd), "shortages")}, nil
}

// count does not read the eventfd, which would take the news from whoever waits for it.
func (s *shortages) count() uint64 {
	if s == nil {
		return 0
	}
	_ = descriptor.Control(s.events, func(fd int) error { // a closed one keeps its total
		info, err := procfs.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(fd))
		_, count, _ := strings.Cut(string(info), "eventfd-count:")
		count, _, _ = strings.Cut(count, "\n")
		if n, err := strconv.ParseUint(strings.TrimSpace(count), 16, 64); err == nil {
			s.total.Store(n)
		}
		return err
	})
	return s.total.Load()
}

// enter moves a process into the groups that it is not born in. Of a trampoline, cgroup v1
// takes only the main thread, which becomes the program, so that the others are never counted.
func enter(pid int, groups []string, trampoline bool) (err error) {
	for _, name := range groups {
		if group := cgroup.Group(name); trampoline && group.IsV1() {
			err = procfs.WriteFile(group.File("tasks"), strconv.Itoa(pid))
		} else {
			err = group.Add(pid)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", cgroup.ErrCannotEnter, err)
		}
	}
	return nil
}
