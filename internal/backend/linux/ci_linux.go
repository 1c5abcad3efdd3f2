package linux

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sys/procfs"
)

// These methods let a tree hold the job of a CI runner, whose leader runs steps.

func (t *tree) KillSingly() {
	if t.group != "" && t.meter.limited {
		_ = procfs.WriteFile(t.group.File("memory.oom.group"), "0") // without the controller it is missing
	}
}

func (t *tree) ExposeStep() {
	if t.meter.counters("memory.max")[""] == 0 {
		return
	}
	exposed := map[int]uint64{}
	for s := range t.members() {
		if start, done := t.exposed[s.PID]; s.PID != t.leader.PID && (!done || start != s.Start) {
			_ = procfs.WriteFile("/proc/"+strconv.Itoa(s.PID)+"/oom_score_adj", "1000") // one that cannot be changed is weighed as it is
		}
		exposed[s.PID] = s.Start
	}
	t.exposed = exposed
	if t.meter.counters("memory.events")["oom_kill"] == 0 {
		t.beforeKill.Store(&exposed)
	}
}

func (t *tree) StopStep(sig syscall.Signal, recent time.Duration) {
	const tick = 10 * time.Millisecond
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // it cannot fail
	latest := uint64(max(0, time.Duration(now.Nano())-recent) / tick)
	// The list comes first, so that what the leader starts on seeing the step end is left to run.
	members, listed := slices.Collect(t.members()), map[int]bool{}
	for _, s := range members {
		listed[s.PID] = true
	}
	earlier := *cmp.Or(t.beforeKill.Load(), &map[int]uint64{})
	t.step = withDescendants(members, func(s procfs.Stat) bool {
		// A step can run out of memory at once, so youth alone does not show that a process is of the next one.
		ofNextStep := recent > 0 && s.Start > latest && listed[s.Parent] && earlier[s.PID] != s.Start
		return s.PID != t.leader.PID && !ofNextStep
	})
	if sig == unix.SIGKILL {
		t.KillStep()
	} else {
		t.stopMembers(t.step, sig)
	}
}

func (t *tree) KillStep() {
	starts := map[int]uint64{}
	for _, s := range t.step {
		starts[s.PID] = s.Start
	}
	for _, s := range withDescendants(slices.Collect(t.members()), func(s procfs.Stat) bool {
		start, listed := starts[s.PID]
		return listed && start == s.Start
	}) {
		_ = t.signal(s, unix.SIGKILL) // whoever is not reached is killed with the leader
	}
}

// withDescendants lists the members that are chosen, or descend from one that is.
func withDescendants(members []procfs.Stat, chosen func(procfs.Stat) bool) []procfs.Stat {
	taken := map[int]bool{}
	for more := true; more; { // those that only the cgroup lists come in any order
		more = false
		for _, s := range members {
			if !taken[s.PID] && (taken[s.Parent] || chosen(s)) {
				taken[s.PID], more = true, true
			}
		}
	}
	return slices.DeleteFunc(members, func(s procfs.Stat) bool { return !taken[s.PID] })
}

func (t *tree) RecallSessions() {
	if t.leaf == "" || os.Geteuid() != 0 {
		return
	}
	for s := range t.members() {
		if InOtherSession(s.PID) && s.Current() {
			_ = t.leaf.Add(s.PID) // it is killed as a descendant in any case
		}
	}
}

// InOtherSession reports whether pid is in the scope of a login that is not this
// process's own. pam_systemd moves su and sudo -i into one.
func InOtherSession(pid int) bool {
	group, _ := cgroup.Of(pid)
	if session, _ := path.Match("session-*.scope", path.Base(string(group))); !session {
		return false
	}
	own, err := cgroup.Current()
	return err == nil && own != group
}
