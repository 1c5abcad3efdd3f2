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
	door   *door
	lease  *wire.Host
	outbox serial.Queue // it may be stopped
}

func (d *door) Warm() {
	if g, err := d.take(); err == nil {
		d.put(g)
	}
}

// take returns a waiting guest, or else a new one.
func (d *door) take() (*guest, error) {
	for g := d.takeIdle(); g != nil; g = d.takeIdle() {
		if g.lease.Alive() {
			return g, nil
		}
		g.lease.Close()
	}
	var g *guest
	var err error
	admitted := new(serial.Queue).Add(func() { g, err = d.admit() })
	if late := d.await(admitted); late != nil {
		go func() {
			if <-admitted; err == nil {
				d.put(g)
			}
		}()
		return nil, late
	}
	if err != nil {
		return nil, fmt.Errorf("start a supervisor in the job: %w", err)
	}
	return g, nil
}

func (d *door) takeIdle() (g *guest) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := len(d.idle); n > 0 {
		g, d.idle = d.idle[n-1], d.idle[:n-1]
	}
	return g
}

// put keeps a guest for another command, if there may be one.
func (d *door) put(g *guest) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.led.Err() != nil || len(d.idle) >= maxIdle {
		g.lease.Close()
		return
	}
	d.idle = append(d.idle, g)
}

// dismissIdle follows the end of the job's leader. Otherwise its tree would never be empty.
func (d *door) dismissIdle() {
	for g := d.takeIdle(); g != nil; g = d.takeIdle() {
		g.lease.Close()
	}
}

// await waits for what a helper inside the job is doing, unless that is not to be expected.
func (d *door) await(done <-chan struct{}) error {
	for waited := time.Duration(0); waited < guestPatience; waited += retryPause {
		select {
		case <-done:
			return nil
		case <-time.After(retryPause):
			if d.init != nil && d.paused() {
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

func (g *guest) kill() { _ = g.door.tree.signal(g.Stat, unix.SIGKILL) } // it may be dead already

// remains kills the guest, and returns what is left of its command, whose cgroup
// may be empty. It reports whether that is sure to be all.
func (g *guest) remains(group cgroup.Group, leader wire.Started) (_ backend.Remains, complete bool) {
	defer g.lease.Close()
	// Its children are orphans only once it is dead, which can be after its lease has ended.
	backend.Kill(context.Background(), func(int) backend.Progress {
		if g.kill(); lives(g.Stat) {
			return backend.Stalled
		}
		return backend.Gone
	})
	switch d := g.door; {
	case group != "":
		return reaped{Remains(group, leader, nil), d, string(group)}, true
	case d.start.Empty:
		return &strays{door: d, leader: leader}, true
	default: // its orphans cannot be told from those of the job's own command
		return pgroup.Remains("", leader, false), false
	}
}

// reaped is the remains of a cgroup whose processes this one is reaping.
type reaped struct {
	backend.Remains
	door  *door
	group string
}

func (r reaped) Kill(round int) backend.Progress {
	progress := r.Remains.Kill(round)
	zombie := func(pid int) bool { return inCgroup(pid, r.group) }
	if progress == backend.Gone && slices.ContainsFunc(procfs.Children(r.door.adopter()), zombie) {
		return backend.Stalled
	}
	return progress
}

// strays are the processes of a job with no command that are beneath no living guest.
type strays struct {
	door   *door
	leader wire.Started
	tally  backend.Tally
}

func (s *strays) family() *family {
	guarded := map[int]bool{}
	return &family{root: s.door.adopter(), companions: s.door.tree.companions, leader: procfs.Stat{PID: s.leader.PID, Start: s.leader.Birth}, foreign: func(p procfs.Stat) bool {
		guarded[p.PID] = guarded[p.Parent] || (p.Alive() && s.door.isGuest(p))
		return guarded[p.PID]
	}}
}

// lost reports whether the init has died. The job's own ending then does the work, and the init's PID is free for a stranger.
func (s *strays) lost() bool { return s.door.init != nil && s.door.init.Gone() }

func (s *strays) Members(limit int) ([]report.Process, int) {
	s.door.admitting.Lock()
	defer s.door.admitting.Unlock()
	if s.lost() {
		return nil, 0
	}
	return s.family().Members(limit)
}

func (s *strays) Kill(int) backend.Progress {
	s.door.admitting.Lock()
	defer s.door.admitting.Unlock()
	if s.lost() {
		return s.tally.Left(len(slices.Collect(s.door.tree.members())))
	}
	left := len(s.family().kill())
	// One that outran the walk has left a child or a zombie. A list that changes as it is read can lack it, so read two.
	for range 2 {
		for _, pid := range procfs.Children(s.door.adopter()) {
			if child := procfs.Look(pid, 0); !s.door.tree.companions.Has(pid) && (!child.Alive() || !s.door.isGuest(child)) {
				left = max(left, 1)
			}
		}
	}
	return s.tally.Left(left)
}

// isGuest reports whether s is a guest that came through the door.
func (d *door) isGuest(s procfs.Stat) bool {
	if d == nil {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	known, ok := d.guests[s.PID]
	return ok && (s.Hidden || known.Start == s.Start)
}

// commandOf reports whether s came through the door. If so it returns s's PID,
// unless s has left the process group in which its command began.
func (d *door) commandOf(s procfs.Stat) (pid int, ok bool) {
	if d == nil {
		return 0, false
	}
	for top := s; top.Parent > 1 && top.Parent != d.adopter(); {
		parent := procfs.Look(top.Parent, 0)
		if !d.isGuest(parent) {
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
func (d *door) living() (guests []procfs.Stat) {
	if d == nil {
		return nil
	}
	d.mu.Lock()
	for _, s := range d.guests {
		guests = append(guests, s)
	}
	d.mu.Unlock()
	return slices.DeleteFunc(guests, func(s procfs.Stat) bool {
		if lives(s) {
			return false
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.guests[s.PID].Start == s.Start {
			delete(d.guests, s.PID)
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
func (d *door) childChanged(change subreaper.Change) {
	if d != nil && change.Status.Stopped() && (change.PID == d.tree.init || d.isGuest(procfs.Look(change.PID, 0))) {
		_ = unix.Kill(change.PID, unix.SIGCONT) // cannot fail for an unreaped child of one's own user
	}
}
