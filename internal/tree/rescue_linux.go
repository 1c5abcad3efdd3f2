package tree

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/proc"
	"github.com/contain/contain/internal/procfs"
	"github.com/contain/contain/report"
)

// Rescue is the host's ending of a tree whose supervisor has died and been
// reaped. The leader may be unknown, and the adopter nil.
func Rescue(site lease.Site, leader lease.Started, adopter *Adopter) Remains {
	if site.Backend == report.Pgroup {
		return rescueProcessGroup(site, leader)
	}
	f := &family{group: cgroup.Group(site.Cgroup), leader: procfs.Stat{PID: leader.PID, Start: leader.Birth}}
	switch {
	case adopter != nil:
		f.root, f.foreign = os.Getpid(), adopter.foreign(site.Cgroup)
	case f.group == "":
		return rescueByAncestry(f)
	}
	var r Remains
	r.Leftovers, r.LeftoverCount = f.Members(report.MaxListed + 1)
	r.Leftovers, r.LeftoverCount = WithoutLeader(r.Leftovers, r.LeftoverCount, leader.PID)
	var dying []procfs.Stat
	if adopter == nil { // nothing is reaped here, and a process leaves its cgroup just before it is dead
		dying = f.strangers(nil)
	}
	left := func() int {
		if left := f.killRound(adopter); left > 0 {
			return left
		}
		dying = slices.DeleteFunc(dying, func(s procfs.Stat) bool { return !proc.IDOf(s).Alive() })
		return len(dying)
	}
	if !persist(left) {
		r.Survivors, r.SurvivorCount = f.Members(report.MaxListed)
	}
	return r
}

// killRound kills and reaps, and returns how many are left, the unreaped included.
func (f *family) killRound(adopter *Adopter) (left int) {
	if f.group != "" {
		_ = f.group.Kill() // the sweep follows either way
	}
	f.kill()
	if adopter != nil && !adopter.reap(0) {
		f.root = 0 // no child, so no descendant
	}
	for range f.descendants() {
		left++
	}
	if f.root != 0 && adopter.alone() {
		left = max(left, 1) // a child is there, even if it outran the walk
	}
	if f.group != "" {
		if populated, _ := f.group.Populated(); populated {
			left = max(left, len(f.inGroup()), 1)
		}
	}
	return left
}

// rescueByAncestry kills what can still be traced to the leader: its
// descendants and, if it leads a process group, that group and theirs.
func rescueByAncestry(f *family) (r Remains) {
	leader, err := procfs.ReadStat(f.leader.PID)
	if err != nil || leader.Start != f.leader.Start {
		return r // its number, and so its group's, proves nothing any more
	}
	found := map[int]procfs.Stat{}
	add := func(s procfs.Stat) {
		_ = signal(s, unix.SIGSTOP) // a dead parent's children could not be traced
		found[s.PID] = s
	}
	for s := range procfs.All() {
		if _, known := found[s.PID]; !known && (s.PID == leader.PID || s.Group == leader.PID) {
			add(s)
			for descendant := range procfs.Descendants(s.PID) {
				add(descendant)
			}
		}
	}
	living := func() (listed []report.Process, count int) {
		for _, s := range found {
			if proc.IDOf(s).Alive() {
				listed = append(listed, report.Process{PID: s.PID, Name: s.Name, Parent: s.Parent})
			}
		}
		slices.SortFunc(listed, func(a, b report.Process) int { return a.PID - b.PID })
		return listed, len(listed)
	}
	r.Leftovers, r.LeftoverCount = living()
	r.Leftovers, r.LeftoverCount = WithoutLeader(r.Leftovers, r.LeftoverCount, leader.PID)
	for _, s := range found {
		_ = signal(s, unix.SIGKILL) // a failure shows as a survivor
	}
	persist(func() int {
		r.Survivors, r.SurvivorCount = living()
		return r.SurvivorCount
	})
	r.Survivors = r.Survivors[:min(len(r.Survivors), report.MaxListed)]
	return r
}

// inCgroup reports whether pid is, or died, beneath the cgroup at dir, whose name is unique.
func inCgroup(pid int, dir string) bool {
	memberships, _ := procfs.ReadFile("/proc/" + strconv.Itoa(pid) + "/cgroup")
	return strings.Contains(string(memberships), "/"+path.Base(dir))
}
