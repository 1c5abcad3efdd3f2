package linux

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sandbox/isolate"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

const (
	// lookPause separates two looks at a guest that should have answered.
	lookPause = 50 * time.Millisecond
	// reapPatience is how long a guest that is not frozen may take to reap a command that is dead.
	reapPatience = time.Second
)

// A command is the tree of one command in a job: the descendants of its guest. The guest
// launches and reaps them. They are listed and signalled from here, and their death can
// be proved from here, so a guest that is frozen, stopped or starved delays no ending.
type command struct {
	*tree
	job   *launcher
	guest *guest
	inner wire.Started // the leader, as the guest sees it

	ctx       context.Context // done when it is closed
	cancel    context.CancelFunc
	signalled atomic.Bool
	kept      atomic.Bool // its leader has exited, and the rest may stay
	struck    bool        // by a limit of the job, whose lock guards this and the next
	refusals  uint64      // of its forks, that the job has counted
	living    backend.Tally
	inquiry   inquiry

	outcome atomic.Pointer[wire.Outcome] // the guest's last word
	orphans atomic.Pointer[orphans]      // nil unless the guest has died

	mu            sync.Mutex
	exited, empty bool // the events that have been sent
}

// orphans are what is left of a command whose guest has died.
type orphans struct {
	backend.Remains
	complete bool // all are sure to be found
	rounds   int
}

// Run has a guest launch the command.
func (l *launcher) Run(start *wire.Start) (_ backend.Tree, err error) {
	order, err := l.order(start)
	if err != nil {
		return nil, err
	}
	c := &command{job: l, tree: &tree{leaf: cgroup.Group(start.Site.Leaf), events: make(chan backend.Event, 8)}}
	c.group, c.meter.family, c.meter.v1 = cgroup.Group(start.Site.Cgroup), &c.family, newV1Meter(start.Site.V1)
	if len(start.Files) > 0 {
		c.filters.noteInput([]uintptr{start.Files[0].Fd()})
	}
	if c.guest, err = l.take(); err != nil {
		return nil, err
	}
	c.root, c.parent = c.guest.PID, &c.guest.Stat
	c.meter.reapedBefore = procfs.Look(c.root, 0).ChildCPU
	c.inquiry.begin(l.tree)
	c.ctx, c.cancel = context.WithCancel(context.Background())
	l.track(c)
	if err := c.launch(order); err != nil {
		c.cancel()
		l.untrack(c)
		_, _ = c.Findings(wire.Brief{}) // which ends the inquiry
		return nil, err
	}
	start.Program.File.Close()
	c.exposeToKills()
	go c.listen(start.Ending.Leftovers == config.Keep)
	return c, nil
}

// order returns the part of a command's plan that its guest needs.
func (l *launcher) order(start *wire.Start) (*wire.Start, error) {
	if start.Empty || start.Adopt != 0 || start.Isolation.Plan != nil {
		return nil, errors.New("a command in a job cannot be a job itself")
	}
	order := &wire.Start{
		Config: start.Config, Files: start.Files, Inheritance: start.Inheritance, Site: start.Site, Limits: start.Limits, Program: start.Program,
		Step: &wire.Step{Search: l.start.Env.Get("PATH"), Sandboxed: l.start.Isolation.Protections != nil},
	}
	order.LeaseFile, order.BeforeStop, order.Site.Lock, order.Inheritance.NoDescriptors = nil, "", nil, true
	if order.Sys == nil {
		order.Sys = &syscall.SysProcAttr{}
	}
	isolated := l.start.Isolation.Plan != nil
	// A guest in a sandbox or PID namespace is the job's user already, and may not even set the same groups again.
	switch own, asked := l.user(), order.Sys.Credential; {
	case !isolated && asked == nil:
		order.Sys.Credential = own
	case isolated && asked != nil && own != nil:
		asked.NoSetGroups = true
	}
	// Looking at every file means that no later setting can carry one into a sandbox unnoticed.
	if isolated && slices.ContainsFunc(order.Descriptors(), func(file *os.File) bool { return !slices.Contains(order.Files, file) }) {
		return nil, fmt.Errorf("a setting of the command needs a descriptor, which must not enter the job's sandbox or namespace: %w", errors.ErrUnsupported)
	}
	return order, nil
}

// launch finds the leader. If it fails, nothing of the command is running, and the guest has been let go.
func (c *command) launch(order *wire.Start) (err error) {
	g, namespaced := c.guest, c.job.namespaced()
	if namespaced {
		var gate *os.File
		if order.Step.Gate, gate, err = os.Pipe(); err != nil {
			c.job.put(g)
			return err
		}
		defer gate.Close()
		defer order.Step.Gate.Close()
	}
	var notice wire.Notice
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		if g.lease.Send(wire.Request{Start: order}) == nil {
			notice, _ = g.lease.Receive() // any failure is the guest's end
		}
	}()
	switch err = c.job.await(answered); {
	case err != nil:
		g.kill()
		g.lease.Close()
		<-answered
	case notice.StartFailed != nil:
		c.job.put(g)
		return notice.StartFailed
	case notice.Started != nil:
		c.inner = *notice.Started
		pid := c.inner.PID
		if namespaced {
			pid, err = isolate.OuterPID(g.PID, pid)
		}
		if err == nil {
			c.leader = procfs.Stat{PID: pid, Parent: g.PID, Group: pid, Start: c.inner.Birth}
			return nil
		}
		fallthrough
	default:
		err = errors.New("the command lost its supervisor inside the job: a limit on its processes or memory may be too low")
	}
	remains, _ := g.remains(c.group, wire.Started{})
	backend.Rescue(context.Background(), remains, 0)
	return err
}

// listen passes on what the guest has seen.
func (c *command) listen(keeps bool) {
	for {
		switch notice, err := c.guest.lease.Receive(); {
		case notice.Changed != nil:
			if exit := notice.Changed.Exited; exit != nil {
				c.job.blame(c, exit)
				c.kept.Store(keeps)
			}
			c.send(*notice.Changed)
		case notice.Finished != nil:
			c.outcome.Store(notice.Finished)
			c.send(backend.Event{Empty: true})
			return
		case err != nil && c.ctx.Err() != nil:
			return
		default:
			remains, complete := c.guest.remains(c.group, c.Leader())
			c.orphans.Store(&orphans{Remains: remains, complete: complete})
			c.job.blame(c, nil)
			c.send(backend.Event{Orphaned: true})
			return
		}
	}
}

// send drops news that has already come by another way.
func (c *command) send(event backend.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.empty || (c.exited && event.Exited != nil) {
		return
	}
	c.exited, c.empty = c.exited || event.Exited != nil, event.Empty
	select {
	case c.events <- event:
	case <-c.ctx.Done():
	}
}

func (c *command) beginEnding() {
	if !c.signalled.Swap(true) {
		go c.watch()
	}
}

// watch follows the first signal. It tells of the command's death if the guest does not.
func (c *command) watch() {
	for overdue := time.Duration(0); c.orphans.Load() == nil; {
		select {
		case <-c.ctx.Done():
			return
		case <-time.After(lookPause):
		}
		c.lateSignal.follow(&c.family)
		zombies, dead := c.dead()
		if overdue += lookPause; !dead {
			overdue = 0
		} else if overdue > reapPatience || c.job.paused() {
			c.meter.user.Store(int64(c.meter.reaped()))
			for _, zombie := range zombies {
				c.meter.user.Add(int64(zombie.CPU + zombie.ChildCPU))
			}
			c.send(backend.Event{Exited: exitOf(c.leader)})
			c.send(backend.Event{Empty: true})
			return
		}
	}
}

// dead reports whether the guest has no children but these zombies. A process hands its
// own children over before it becomes one, so the list is read again after the states.
func (c *command) dead() (zombies []procfs.Stat, proved bool) {
	children := procfs.Children(c.root)
	for _, pid := range children {
		s := procfs.Look(pid, c.root)
		if zombies = append(zombies, s); s.Alive() {
			return nil, false
		}
	}
	return zombies, slices.Equal(children, procfs.Children(c.root)) && c.groupEmpty() && !c.guest.Hidden && lives(c.guest.Stat)
}

// exitOf reads the wait status of a zombie.
func exitOf(zombie procfs.Stat) *wire.Exit {
	const exitCode = 52 - 3 // among the fields that follow the name
	stat, _ := procfs.ReadFile("/proc/" + strconv.Itoa(zombie.PID) + "/stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	status := 0
	if len(fields) > exitCode && zombie.Current() {
		status, _ = strconv.Atoi(string(fields[exitCode]))
	}
	return &wire.Exit{Status: syscall.WaitStatus(status), Unknown: status == 0} // which is also what /proc shows to a stranger
}

func (c *command) Stop(sig syscall.Signal, leaderOnly bool) {
	c.beginEnding()
	if c.guest.Hidden && !leaderOnly {
		c.guest.ask(wire.Stop{Signal: sig})
		return
	}
	c.tree.Stop(sig, leaderOnly)
}

// Kill never finds everyone [backend.Gone], which a tree says in an event.
func (c *command) Kill(round int) backend.Progress {
	if o := c.orphans.Load(); o != nil {
		o.rounds++
		progress := o.Kill(o.rounds - 1)
		if progress == backend.Gone {
			c.send(backend.Event{Empty: true})
		}
		return min(progress, backend.Dying)
	}
	c.beginEnding()
	if c.guest.Hidden {
		c.guest.ask(wire.Stop{Manner: wire.Forced})
	}
	if c.tree.Kill(round) == backend.Dying || c.living.Left(len(slices.Collect(c.members()))) == backend.Dying {
		return backend.Dying
	}
	return backend.Stalled
}

func (c *command) Members(limit int) ([]report.Process, int) {
	if o := c.orphans.Load(); o != nil {
		return o.Members(limit)
	}
	return c.tree.Members(limit)
}

func (c *command) HoldsEscapees() bool {
	o := c.orphans.Load()
	return o == nil || o.complete
}

func (c *command) InnerPID(pid int) int {
	if pid == c.leader.PID {
		return c.inner.PID
	}
	if c.job.namespaced() {
		if pids := procfs.Numbers(procfs.Status(pid, "NSpid")); len(pids) > 1 {
			return pids[1]
		}
	}
	return pid
}

func (c *command) Survey(more backend.Measures) (wire.Sample, []backend.Reading) {
	sample, readings := c.tree.Survey(more)
	inner := map[int]int{}
	for i, r := range readings {
		if _, known := inner[r.Parent]; !known {
			inner[r.Parent] = c.InnerPID(r.Parent)
		}
		inner[r.PID] = c.InnerPID(r.PID)
		readings[i].InnerPID, readings[i].InnerParent = inner[r.PID], inner[r.Parent]
	}
	sample.Paused = sample.Paused || c.job.paused()
	return sample, readings
}

func (c *command) Sample(more backend.Measures) wire.Sample {
	sample := c.tree.Sample(more)
	sample.Paused = sample.Paused || c.job.paused()
	return sample
}

func (c *command) Exempt(pid int) { c.job.tree.Exempt(pid) }

func (c *command) SpawnBeside(path string, argv []string, attr *syscall.ProcAttr) (int, error) {
	return c.job.tree.SpawnBeside(path, argv, attr)
}

func (c *command) Close() (report.Usage, error) {
	c.cancel()
	c.closed.Store(true) // the guest's next children are another command's
	c.job.untrack(c)
	outcome := c.outcome.Load()
	if outcome != nil && outcome.Reusable {
		c.job.put(c.guest)
	} else {
		c.guest.lease.Close()
	}
	if outcome == nil {
		return c.meter.usage(), c.removeGroup()
	}
	return outcome.Report.Usage, outcome.Unclean.Err()
}

// inquiries counts the commands that companions have been told of.
var inquiries atomic.Int64

// An inquiry is what a job's companions find while one command runs. That may be
// another command's doing, since they share the sandbox.
type inquiry struct {
	number int // 0 if the job has no companions
	before []report.Traffic
	over   atomic.Bool
}

func (q *inquiry) begin(job *tree) {
	if len(job.launcher.start.Companions) > 0 {
		q.number = int(inquiries.Add(1))
		all, _ := job.Findings(wire.Brief{Command: q.number}) // a companion's death ends the job
		q.before = wire.Sum(all).Hosts
	}
}

// WatchCompanions leaves that to the job, whose ending is the command's.
func (c *command) WatchCompanions(func(), func(report.Event)) {}

// Findings are for the command's result, so nothing is found after the first answer that is complete.
func (c *command) Findings(question wire.Brief) ([]wire.Findings, error) {
	q := &c.inquiry
	if q.number == 0 || q.over.Load() {
		return nil, nil
	}
	question.Command, question.Forget = q.number, !question.Finish
	all, lost := c.job.tree.Findings(question)
	sum := wire.Sum(all)
	sum.Hosts = trafficSince(q.before, sum.Hosts)
	sum.Pending = false
	for _, f := range all {
		switch {
		case !f.Pending || !question.Finish:
		case f.OnlyGuarded && c.job.paused(): // the guard waits for the init, and finishes its look when the job resumes or ends
			sum.Unprotected = append(sum.Unprotected, report.Unprotected{Path: c.job.start.Isolation.Watch.Tree.Root, Cause: report.LapseUnchecked})
		default:
			sum.Pending = true
		}
	}
	q.over.Store(!sum.Pending)
	return []wire.Findings{*sum}, lost
}

// trafficSince subtracts an earlier count, whose hosts are the first of the later one's.
func trafficSince(before, now []report.Traffic) (since []report.Traffic) {
	for i, t := range now {
		if i < len(before) {
			old := before[i]
			t.Connections, t.Failures = t.Connections-old.Connections, t.Failures-old.Failures
			t.Sent, t.Received = t.Sent-old.Sent, t.Received-old.Received
		}
		if t.Failures == 0 {
			t.Error = nil
		}
		if t != (report.Traffic{Host: t.Host, Port: t.Port}) {
			since = append(since, t)
		}
	}
	return since
}
