package linux

import (
	"iter"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/helper/companion"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/report"
)

// A family finds a workload's processes. A descendant can leave the cgroup, and
// a stranger can be put into it, so it looks in both places.
type family struct {
	root   int          // whose descendants they are, or 0
	group  cgroup.Group // or ""
	leader procfs.Stat  // as it was at the start
	init   int          // of the workload's PID namespace: ours, and no member

	parent *procfs.Stat // root, if that is a guest and not this process
	closed atomic.Bool  // nobody is to be signalled any more

	companions companion.Set // root's children, and no members
	launcher   *launcher     // whose guests are no members either; or nil
	nested     atomic.Bool   // a member has been seen that is a supervisor

	// foreign tells which of root's descendants are not the workload's. It is
	// asked about parents first. If it is nil, all are.
	foreign func(procfs.Stat) bool
}

// members yields the living members, parents first.
func (f *family) members() iter.Seq[procfs.Stat] {
	return func(yield func(procfs.Stat) bool) {
		seen := map[int]bool{f.init: true}
		for s := range f.descendants() {
			if !seen[s.PID] && s.Alive() && !f.launcher.isGuest(s) && !yield(f.note(s)) {
				return
			}
			seen[s.PID] = true
		}
		for _, s := range f.strangers(seen) {
			if !f.launcher.isGuest(s) && !yield(f.note(s)) {
				return
			}
		}
	}
}

func (f *family) descendants() iter.Seq[procfs.Stat] {
	return func(yield func(procfs.Stat) bool) {
		if f.root == 0 || (f.parent != nil && !lives(*f.parent)) {
			return
		}
		for s := range procfs.Descendants(f.root) {
			if !f.companions.Has(s.PID) && (f.foreign == nil || !f.foreign(s)) && !yield(s) {
				return
			}
		}
	}
}

// strangers lists the processes in the cgroup that have not been seen.
func (f *family) strangers(seen map[int]bool) (found []procfs.Stat) {
	for _, pid := range f.inGroup() {
		if seen[pid] {
			continue
		}
		if s := procfs.Look(pid, 0); s.Alive() {
			found = append(found, s)
		}
	}
	if len(found) == 0 {
		return nil
	}
	// Only a PID that is still listed after its reading was a member's at the time.
	listed := f.inGroup()
	slices.Sort(listed)
	return slices.DeleteFunc(found, func(s procfs.Stat) bool {
		_, ok := slices.BinarySearch(listed, s.PID)
		return !ok
	})
}

func (f *family) inGroup() []int {
	if f.group == "" {
		return nil
	}
	pids, _ := f.group.PIDs() // part of the list is better than none
	return slices.DeleteFunc(pids, func(pid int) bool { return pid == f.init })
}

// groupEmpty reports whether it is proved that no process is in the cgroup.
func (f *family) groupEmpty() bool {
	if f.group == "" {
		return true
	}
	populated, err := f.group.Populated()
	return !populated && (err == nil || f.group.Remove() == nil) // which the kernel allows only then
}

// kill sends SIGKILL to each member before looking for its children.
func (f *family) kill() (members []procfs.Stat) {
	for member := range f.members() {
		_ = f.signal(member, unix.SIGKILL) // whoever is not reached is found again
		members = append(members, member)
	}
	return members
}

func (f *family) Members(limit int) (listed []report.Process, count int) {
	var listeners procfs.Listeners
	var leader *procfs.Stat
	if now, err := procfs.ReadStat(f.leader.PID); err == nil && now.Start == f.leader.Start && now.Alive() {
		leader = &now
	}
	for s := range f.members() {
		if count++; count <= limit && s.Hidden {
			listed = append(listed, report.Process{PID: s.PID, Parent: s.Parent})
		} else if count <= limit {
			listed = append(listed, report.Process{
				PID: s.PID, Name: s.Name, Parent: s.Parent, State: report.State(proc.StateOf(s)),
				CPU:         &report.Duration{Duration: s.CPU},
				WaitChannel: procfs.WaitChannel(s.PID),
				Ports:       listeners.Ports(s.PID),
				Escaped:     f.escaped(s, leader),
				Memory:      new(uint64(s.Resident)),
			})
		} else if f.group != "" { // its list is far cheaper than the rest of the walk
			return listed, max(count, len(f.inGroup()))
		}
	}
	return listed, count
}

// escaped reports whether s has left the leader's group or, if the leader still
// lives, its ancestry.
func (f *family) escaped(s procfs.Stat, leader *procfs.Stat) bool {
	if command, ok := f.launcher.commandOf(s); ok {
		return s.PID != command
	}
	if leader == nil {
		return s.Group != f.leader.Group
	}
	return s.PID != leader.PID && (s.Group != leader.Group || s.Parent == leader.Parent)
}
