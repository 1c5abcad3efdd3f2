package linux

import (
	"cmp"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/pidfd"
)

// Under hidepid, /proc shows nothing of a process that is not dumpable, not even
// to its parent. Its PID is still in that parent's list of children, and in its cgroup's.

// reaping is held while children are reaped. Under it, a child's PID stays the child's.
var reaping sync.Mutex

// signal sends each of sigs to a member, and never to a stranger that has its PID.
func (f *family) signal(s procfs.Stat, sigs ...syscall.Signal) error {
	if f.closed.Load() {
		return os.ErrProcessDone
	}
	err := proc.IDOf(s).Signal(sigs...)
	if err == nil || !procfs.Look(s.PID, s.Parent).Hidden {
		return err
	}
	if isChild, err := signalChild(s.PID, sigs); isChild {
		return err
	}
	handle, err := pidfd.Open(s.PID)
	if err != nil {
		return err
	}
	defer handle.Close()
	// A PID that is listed again with its handle open is still a member's.
	if !slices.Contains(f.inGroup(), s.PID) && (!slices.Contains(procfs.Children(s.Parent), s.PID) || !f.descends(s.Parent)) {
		return os.ErrProcessDone
	}
	for _, sig := range sigs {
		err = cmp.Or(err, handle.Signal(sig))
	}
	return err
}

func signalChild(pid int, sigs []syscall.Signal) (isChild bool, err error) {
	reaping.Lock()
	defer reaping.Unlock()
	if pid <= 1 || unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) != nil {
		return false, nil
	}
	for _, sig := range sigs {
		err = cmp.Or(err, unix.Kill(pid, sig))
	}
	return true, err
}

// descends reports whether pid can be traced to the family's root.
func (f *family) descends(pid int) bool {
	for pid > 1 && pid != f.root {
		s, _ := procfs.ReadStat(pid)
		pid = s.Parent
	}
	return pid == f.root && pid != 0
}

// A lateSignal passes a signal on to those whom a hidden parent kept it from. With
// no cgroup they cannot be found until they are orphaned.
type lateSignal struct {
	mu     sync.Mutex
	signal syscall.Signal // 0 until a hidden member has been sent one
	told   map[int]bool
}

// begin notes that members have been sent sig.
func (p *lateSignal) begin(sig syscall.Signal, members []procfs.Stat) {
	if !slices.ContainsFunc(members, func(s procfs.Stat) bool { return s.Hidden }) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.signal, p.told = sig, map[int]bool{}
	for _, member := range members {
		p.told[member.PID] = true
	}
}

// follow signals the members that have come to light.
func (p *lateSignal) follow(f *family) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.signal == 0 || (f.parent != nil && !lives(*f.parent)) {
		return
	}
	for _, pid := range procfs.Children(f.root) {
		if !p.told[pid] && pid != f.init && !f.companions.Has(pid) {
			p.told[pid] = true
			// Whoever is not reached is killed later.
			if f.parent == nil {
				_, _ = signalChild(pid, []syscall.Signal{p.signal, unix.SIGCONT})
			} else if s := procfs.Look(pid, f.root); s.Parent == f.root {
				_ = f.signal(s, p.signal, unix.SIGCONT)
			}
		}
	}
}
