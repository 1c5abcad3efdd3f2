package linux

import (
	"os"
	ossignal "os/signal"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/helper/headstart"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/subreaper"
)

// An Adopter is a host that inherits the workload if its supervisor dies.
type Adopter struct {
	// elders were its descendants already, and are never signalled.
	elders map[int]uint64 // PID to start time
	// shared is set if orphans can come from elsewhere than the workload.
	shared bool
	// since is the supervisor's start time. Nothing older is the workload's.
	since uint64
	stop  func()
}

// Adopt makes this process an adopter. Call it before the supervisor is spawned.
// It returns nil where it cannot be done.
func Adopt() *Adopter {
	if subreaper.Enable() != nil {
		return nil
	}
	a := &Adopter{elders: map[int]uint64{}, shared: os.Getpid() == 1, stop: func() {}}
	if !headstart.Pending() && headstart.HasChildren() {
		a.shared = true
		for s := range procfs.Descendants(os.Getpid()) {
			a.elders[s.PID] = s.Start
		}
	}
	return a
}

// ReapOrphans reaps, until Close, the orphans that are not the workload's: as PID 1, or
// after an exec from a shell with jobs, nobody else would.
func (a *Adopter) ReapOrphans(supervisor int) {
	if a == nil || a.alone() {
		return
	}
	stat, _ := procfs.ReadStat(supervisor)
	a.since = stat.Start
	exits := make(chan os.Signal, 1)
	ossignal.Notify(exits, unix.SIGCHLD)
	a.stop = func() {
		ossignal.Stop(exits)
		close(exits)
	}
	go func() {
		for open := true; open; _, open = <-exits {
			a.reap(supervisor)
		}
	}()
}

// Close undoes ReapOrphans.
func (a *Adopter) Close() {
	if a != nil {
		a.stop()
	}
}

// alone reports whether every child, the supervisor aside, is the workload's.
func (a *Adopter) alone() bool { return !a.shared }

// reap collects the dead children but one, and reports whether any child remains.
func (a *Adopter) reap(except int) (remaining bool) {
	reaping.Lock()
	defer reaping.Unlock()
	for _, pid := range procfs.Children(os.Getpid()) {
		if pid != except {
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG|unix.WALL, nil)
		}
	}
	return headstart.HasChildren()
}

// inCgroup reports whether pid is, or died, beneath the cgroup at dir, whose name is unique.
func inCgroup(pid int, dir string) bool {
	memberships, _ := procfs.ReadFile("/proc/" + strconv.Itoa(pid) + "/cgroup")
	return strings.Contains(string(memberships), "/"+path.Base(dir))
}

// foreign returns a test for descendants that are not the workload's. With a
// cgroup it is exact. Without, it cannot tell an elder's young orphan from ours.
func (a *Adopter) foreign(cgroupDir string) func(procfs.Stat) bool {
	if a.alone() {
		return nil
	}
	return func(s procfs.Stat) bool {
		if cgroupDir != "" {
			return !inCgroup(s.PID, cgroupDir)
		}
		start, known := a.elders[s.PID]
		parent, ofElder := a.elders[s.Parent]
		if (known && (s.Hidden || start == s.Start)) || (!s.Hidden && s.Start < a.since) || (ofElder && procfs.Stat{PID: s.Parent, Start: parent}.Current()) {
			a.elders[s.PID] = s.Start
			return true
		}
		return false
	}
}
