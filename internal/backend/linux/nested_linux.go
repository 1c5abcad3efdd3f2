package linux

import (
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/sys/procfs"
)

// reprieve is how long a supervisor inside a workload outlives the others, to write its result.
const reprieve = 2 * time.Second

// stopMembers sends sig to each member, except those that have a supervisor of
// their own to stop them, with their own signal, target and grace.
func (t *tree) stopMembers(members []procfs.Stat, sig syscall.Signal) {
	supervised := map[int]bool{}
	for _, guest := range t.launcher.living() {
		supervised[guest.PID] = true
	}
	for _, member := range members {
		switch {
		case member.PID == t.leader.PID && t.launcher != nil && t.launcher.start.Ending.StopTarget == config.StopOthers:
		case supervised[member.Parent]:
			supervised[member.PID] = true
		case t.filters.wasTold(member):
		case StandsAlone(member):
			supervised[member.PID] = true
			_ = t.signal(member, unix.SIGTERM, unix.SIGCONT)
		default:
			_ = t.signal(member, sig, unix.SIGCONT)
		}
	}
}

// note remembers whether a member is a supervisor, so that killing looks for none otherwise.
func (f *family) note(member procfs.Stat) procfs.Stat {
	if member.Name == helper.SupervisorTitle {
		f.nested.Store(true)
	}
	return member
}

// StandsAlone reports whether s is a supervisor that has been released. Only then does it catch SIGTERM.
func StandsAlone(s procfs.Stat) bool {
	return s.Name == helper.SupervisorTitle && hasSignal(s.PID, "SigCgt", unix.SIGTERM)
}

// hasSignal reports whether one of the first 16 signals is in a mask of a process's status.
func hasSignal(pid int, field string, sig syscall.Signal) bool {
	mask := procfs.Status(pid, field)
	signals, _ := strconv.ParseUint(string(mask[max(0, len(mask)-4):]), 16, 16)
	return signals&(1<<(sig-1)) != 0
}

// killAroundSupervisors is a round of killing that spares the supervisors inside the
// workload, so that their workloads do not end as lost. It reports false if there is
// none, or their time is up. A process that borrows their name gains only that time.
func (t *tree) killAroundSupervisors(round int) (spared bool) {
	t.launcher.killing()
	if round == 0 {
		t.killingSince = time.Now()
	}
	guests := t.launcher.living()
	if time.Since(t.killingSince) > reprieve {
		for _, guest := range guests {
			_ = t.signal(guest, unix.SIGKILL)
		}
		return false
	}
	if len(guests) == 0 && !t.nested.Load() {
		return false
	}
	if round == 0 && t.group != "" {
		_ = t.group.Thaw() // it may be paused; if it stays so, the reprieve runs out
	}
	spared = len(guests) > 0
	for _, member := range slices.Collect(t.members()) { // parents first, so a supervisor knows why its processes die
		switch {
		case member.Name != helper.SupervisorTitle:
			_ = t.signal(member, unix.SIGKILL)
		case round == 0:
			_ = t.signal(member, unix.SIGTERM, unix.SIGCONT)
			fallthrough
		default:
			spared = true
		}
	}
	return spared
}
