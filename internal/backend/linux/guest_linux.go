package linux

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/backend/pgroup"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/sys/serial"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
	"github.com/contain/contain/subreaper"
)

const (
	// maxIdle is how many guests wait for a command. In a sandbox their threads count against its limits.
	maxIdle = 2
	// guestPatience is how long a guest may take to start, or to launch a command.
	guestPatience = 20 * time.Second
)

// A guest is the parent of one [command] after another, so that none waits for a Go
// runtime to start. It is no member of the job, and exits when its lease is closed.
type guest struct {
	procfs.Stat
	launcher *launcher
	lease    *wire.Host
	outbox   serial.Queue // it may be stopped
}

func (l *launcher) Warm() {
	if g, err := l.take(); err == nil {
		l.put(g)
	}
}

// take returns a waiting guest, or else a new one.
func (l *launcher) take() (*guest, error) {
	for g := l.takeIdle(); g != nil; g = l.takeIdle() {
		if g.lease.Alive() {
			return g, nil
		}
		g.lease.Close()
	}
	var g *guest
	var err error
	admitted := new(serial.Queue).Add(func() { g, err = l.admit() })
	if late := l.await(admitted); late != nil {
		go func() {
			<-admitted
			if err == nil {
				l.put(g)
			}
		}()
		return nil, late
	}
	if err != nil {
		return nil, fmt.Errorf("start a supervisor in the job: %w", err)
	}
	return g, nil
}

func (l *launcher) takeIdle() (g *guest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := len(l.idle); n > 0 {
		g, l.idle = l.idle[n-1], l.idle[:n-1]
	}
	return g
}

// put keeps a guest for another command, if there may be one.
func (l *launcher) put(g *guest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.led.Err() != nil || len(l.idle) >= maxIdle {
		g.lease.Close()
		return
	}
	l.idle = append(l.idle, g)
}

// dismissIdle follows the end of the job's leader. Otherwise its tree would never be empty.
func (l *launcher) dismissIdle() {
	for g := l.takeIdle(); g != nil; g = l.takeIdle() {
		g.lease.Close()
	}
}

// await waits for what a helper inside the job is doing, unless that is not to be expected.
func (l *launcher) await(done <-chan struct{}) error {
	for waited := time.Duration(0); waited < guestPatience; waited += retryPause {
		select {
		case <-done:
			return nil
		case <-time.After(retryPause):
			if l.init != nil && l.paused() {
				return errPaused
			}
		}
	}
	return errors.New("the supervisor inside the job does not respond")
}

// ask has a guest signal its command. Under hidepid, nobody else may be able to find that.
func (g *guest) ask(stop wire.Stop) {
	g.outbox.Add(func() { _ = g.lease.Send(wire.Request{Stop: &stop}) }) // a failure shows as the end of its notices
}

func (g *guest) kill() { _ = g.launcher.tree.signal(g.Stat, unix.SIGKILL) } // it may be dead already

// remains kills the guest, and returns what is left of its command, whose cgroup
// may be empty. It reports whether that is sure to be all.
func (g *guest) remains(group cgroup.Group, leader wire.Started) (_ backend.Remains, complete bool) {
	defer g.lease.Close()
	// Its children are orphans only once it is dead, which can be after its lease has ended.
	backend.Kill(context.Background(), func(int) backend.Progress {
		g.kill()
		if lives(g.Stat) {
			return backend.Stalled
		}
		return backend.Gone
	})
	switch l := g.launcher; {
	case group != "":
		return reaped{Remains(group, leader, nil), l, string(group)}, true
	case l.start.Empty:
		return &strays{launcher: l, leader: leader}, true
	default: // its orphans cannot be told from those of the job's own command
		return pgroup.Remains("", leader, false), false
	}
}

// reaped is the remains of a cgroup whose processes this one is reaping.
type reaped struct {
	backend.Remains
	launcher *launcher
	group    string
}

func (r reaped) Kill(round int) backend.Progress {
	progress := r.Remains.Kill(round)
	zombie := func(pid int) bool { return inCgroup(pid, r.group) }
	if progress == backend.Gone && slices.ContainsFunc(procfs.Children(r.launcher.adopter()), zombie) {
		return backend.Stalled
	}
	return progress
}

// strays are the processes of a job with no command that are beneath no living guest.
type strays struct {
	launcher *launcher
	leader   wire.Started
	tally    backend.Tally
}

func (s *strays) family() *family {
	guarded := map[int]bool{}
	return &family{root: s.launcher.adopter(), companions: s.launcher.tree.companions, leader: procfs.Stat{PID: s.leader.PID, Start: s.leader.Birth}, foreign: func(p procfs.Stat) bool {
		guarded[p.PID] = guarded[p.Parent] || (p.Alive() && s.launcher.isGuest(p))
		return guarded[p.PID]
	}}
}

// lost reports whether the init has died. The job's own ending then does the work, and the init's PID is free for a stranger.
func (s *strays) lost() bool { return s.launcher.init != nil && s.launcher.init.Gone() }

func (s *strays) Members(limit int) ([]report.Process, int) {
	s.launcher.admitting.Lock()
	defer s.launcher.admitting.Unlock()
	if s.lost() {
		return nil, 0
	}
	return s.family().Members(limit)
}

func (s *strays) Kill(int) backend.Progress {
	s.launcher.admitting.Lock()
	defer s.launcher.admitting.Unlock()
	if s.lost() {
		return s.tally.Left(len(slices.Collect(s.launcher.tree.members())))
	}
	left := len(s.family().kill())
	// One that outran the walk has left a child or a zombie. A list that changes as it is read can lack it, so read two.
	for range 2 {
		for _, pid := range procfs.Children(s.launcher.adopter()) {
			if child := procfs.Look(pid, 0); !s.launcher.tree.companions.Has(pid) && (!child.Alive() || !s.launcher.isGuest(child)) {
				left = max(left, 1)
			}
		}
	}
	return s.tally.Left(left)
}

// isGuest reports whether s is a guest that the launcher started.
func (l *launcher) isGuest(s procfs.Stat) bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	known, ok := l.guests[s.PID]
	return ok && (s.Hidden || known.Start == s.Start)
}

// commandOf reports whether the launcher started s. If so it returns s's PID,
// unless s has left the process group in which its command began.
func (l *launcher) commandOf(s procfs.Stat) (pid int, ok bool) {
	if l == nil {
		return 0, false
	}
	for top := s; top.Parent > 1 && top.Parent != l.adopter(); {
		parent := procfs.Look(top.Parent, 0)
		if !l.isGuest(parent) {
			top = parent
			continue
		}
		// A command leads a session, and is its guest's oldest child.
		if children := procfs.Children(parent.PID); len(children) > 0 && children[0] == s.Group {
			return s.PID, true
		}
		return 0, true
	}
	return 0, false
}

// living lists the guests that have not exited.
func (l *launcher) living() (guests []procfs.Stat) {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	for _, s := range l.guests {
		guests = append(guests, s)
	}
	l.mu.Unlock()
	return slices.DeleteFunc(guests, func(s procfs.Stat) bool {
		if lives(s) {
			return false
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.guests[s.PID].Start == s.Start {
			delete(l.guests, s.PID)
		}
		return true
	})
}

func lives(s procfs.Stat) bool {
	if s.Hidden {
		return procfs.Look(s.PID, s.Parent).Hidden && slices.Contains(procfs.Children(s.Parent), s.PID)
	}
	return proc.IDOf(s).Alive()
}

// childChanged continues a helper that a command has stopped. The caller is the reaper, so the PID is safe.
func (l *launcher) childChanged(change subreaper.Change) {
	if l != nil && change.Status.Stopped() && (change.PID == l.tree.init || l.isGuest(procfs.Look(change.PID, 0))) {
		_ = unix.Kill(change.PID, unix.SIGCONT) // cannot fail for an unreaped child of one's own user
	}
}
