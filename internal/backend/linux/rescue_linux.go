package linux

import (
	"os"
	"slices"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
)

// remains is a family that no supervisor reaps.
type remains struct {
	family
	adopter *Adopter      // or nil
	dying   []procfs.Stat // which leave the cgroup a moment before they are dead
	tally   backend.Tally
}

// Remains returns a workload whose supervisor has died and been reaped. It needs a group, an adopter or both.
func Remains(group cgroup.Group, leader wire.Started, adopter *Adopter) backend.Remains {
	r := &remains{family: family{group: group, leader: procfs.Stat{PID: leader.PID, Start: leader.Birth}}, adopter: adopter}
	if adopter != nil {
		r.root, r.foreign = os.Getpid(), adopter.foreign(string(group))
	}
	return r
}

func (r *remains) Kill(round int) backend.Progress {
	if round == 0 && r.adopter == nil {
		r.dying = r.strangers(nil)
	}
	if r.group != "" {
		_ = r.group.Kill() // the sweep follows either way
	}
	r.kill()
	r.dying = slices.DeleteFunc(r.dying, func(s procfs.Stat) bool { return !proc.IDOf(s).Alive() })
	left := len(r.dying)
	if r.adopter != nil && r.adopter.reap(0) {
		for range r.descendants() {
			left++
		}
		if r.adopter.alone() {
			left = max(left, 1) // a child is there, even if it outran the walk
		}
	}
	if !r.groupEmpty() {
		left = max(left, len(r.inGroup()), 1)
	}
	return r.tally.Left(left)
}
