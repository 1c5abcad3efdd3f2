package companion

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/sys/serial"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// Patience is how long a companion may take to answer, and then to die.
const Patience = 5 * time.Second

// A Set is the companions of one workload, as their supervisor holds them. The
// nil Set has none.
type Set []*companion

type companion struct {
	name    string
	pid     int
	conn    *wire.Conn[wire.Brief, wire.Findings]
	outbox  serial.Queue // it may be stopped
	reaping sync.Locker

	asking    sync.Mutex
	questions int // that it has been asked

	latest  atomic.Pointer[wire.Findings] // about the whole workload
	answers chan wire.Findings            // holds the newest
	silent  chan struct{}                 // closed when it has no more to say
	last    bool                          // it finished in good order; this and failure are set before that
	failure error

	auditing sync.Mutex
	audit    func(report.Event) // nil until it is watched
	early    []report.Event     // what came before that

	reaped chan struct{}
	status syscall.WaitStatus // set before that
}

// Start starts companions, and closes the files in their settings. The caller
// reaps them: it holds reaping while it does, and calls [Set.Changed].
func Start(wanted []wire.Companion, reaping sync.Locker) (Set, error) {
	var set Set
	for i, settings := range wanted {
		c, err := start(settings, reaping)
		if err != nil {
			for _, rest := range wanted[i:] {
				rest.Close()
			}
			set.Discard()
			return nil, errors.New("starting the " + settings.Name + ": " + err.Error()) // with no errno, which would blame the program
		}
		set = append(set, c)
	}
	return set, nil
}

func start(settings wire.Companion, reaping sync.Locker) (*companion, error) {
	spawn := syscall.ForkExec
	if settings.Program != "" {
		spawn = func(_ string, _ []string, attr *syscall.ProcAttr) (int, error) {
			return syscall.ForkExec(settings.Program, []string{settings.Program, settings.Role}, attr)
		}
	}
	attr, sys := &syscall.ProcAttr{}, settings.Sys
	if sys == nil {
		attr.Dir, sys = "/", &syscall.SysProcAttr{Setsid: true}
	}
	pid, socket, err := helper.Fork(settings.Role, attr, sys, spawn)
	if err != nil {
		return nil, err
	}
	c := &companion{
		name: settings.Name, pid: pid, conn: wire.Open[wire.Brief, wire.Findings](socket, true), reaping: reaping,
		answers: make(chan wire.Findings, 1), silent: make(chan struct{}), reaped: make(chan struct{}),
	}
	c.outbox.Add(func() {
		_ = c.conn.Send(wire.Brief{Begin: &settings}) // its death shows in listen
		settings.Close()
	})
	go c.listen()
	return c, nil
}

func (c *companion) listen() {
	defer close(c.silent)
	for !c.last {
		findings, err := c.conn.Receive()
		if c.failure = findings.Failed.Err(); err != nil || c.failure != nil {
			return
		}
		if findings.Event != nil {
			c.record(*findings.Event)
			continue
		}
		if findings.Command == 0 {
			c.latest.Store(&findings)
		}
		if c.last = findings.Last; findings.Answer != 0 && !c.last {
			select {
			case <-c.answers: // it came too late
			default:
			}
			c.answers <- findings
		}
	}
}

func (c *companion) record(event report.Event) {
	c.auditing.Lock()
	defer c.auditing.Unlock()
	if c.audit == nil {
		c.early = append(c.early, event)
	} else {
		c.audit(event)
	}
}

// Watch has lost called for each companion that falls silent before it has finished,
// and audit with each event that one tells of.
func (s Set) Watch(lost func(), audit func(report.Event)) {
	for _, c := range s {
		c.auditing.Lock()
		for _, event := range c.early {
			audit(event)
		}
		c.audit, c.early = audit, nil
		c.auditing.Unlock()
		go func() {
			<-c.silent
			if !c.last {
				lost()
			}
		}()
	}
}

// Discard kills and reaps the companions of a launch that failed.
func (s Set) Discard() {
	for _, c := range s {
		c.kill()
		helper.Reap(c.pid)
		c.close()
	}
}

// close returns once the files in the companion's settings are closed too.
func (c *companion) close() {
	c.conn.Close()
	<-c.outbox.Add(func() {})
}

// Has reports whether pid is a companion's.
func (s Set) Has(pid int) bool { return slices.Contains(s.PIDs(), pid) }

// PIDs lists the companions that have not been reaped.
func (s Set) PIDs() (pids []int) {
	for _, c := range s {
		if !serial.Closed(c.reaped) {
			pids = append(pids, c.pid)
		}
	}
	return pids
}

// Changed takes a child's wait status, and reports whether that child is a companion.
func (s Set) Changed(pid int, status syscall.WaitStatus) bool {
	for _, c := range s {
		if c.pid != pid || serial.Closed(c.reaped) {
			continue
		}
		if status.Exited() || status.Signaled() {
			c.status = status
			close(c.reaped)
		}
		return true
	}
	return false
}

// Findings puts a question to each companion. Those that finish the workload then exit, or
// are killed. lost says which did not last; what those had told is still returned.
func (s Set) Findings(question wire.Brief) (all []wire.Findings, lost error) {
	for _, c := range s {
		findings, err := c.ask(question)
		if err != nil {
			lost = cmp.Or(lost, fmt.Errorf("lost its %s: %w", c.name, err))
		}
		if latest := c.latest.Load(); findings == nil && latest != nil && question.Command == 0 {
			findings = new(*latest)
			findings.Pending, findings.Permitted = false, nil
		}
		if findings != nil {
			all = append(all, *findings)
		}
	}
	return all, lost
}

// ask returns nil if there was no answer, or it was the last.
func (c *companion) ask(question wire.Brief) (*wire.Findings, error) {
	c.asking.Lock()
	defer c.asking.Unlock()
	c.questions++
	question.Number = c.questions
	c.outbox.Add(func() { _ = c.conn.Send(question) }) // its death shows in listen
	final := question.Finish && question.Command == 0
	for late, waiting := time.After(Patience), true; waiting; {
		select {
		case findings := <-c.answers:
			if findings.Answer == question.Number {
				return &findings, nil
			}
		case <-c.silent:
			waiting = false
		case <-late:
			if waiting = false; !question.Finish {
				return nil, nil //nolint:nilnil // it is only slow, and its earlier findings stand
			} else if !final {
				return nil, errSilent
			}
		}
	}
	if final {
		defer c.close()
	}
	return nil, c.end()
}

var errSilent = errors.New("it did not respond")

// end sees the companion dead, and says why if it did not finish in good order.
func (c *companion) end() error {
	stuck := !serial.Closed(c.silent)
	c.kill()
	select {
	case <-c.reaped:
	case <-time.After(Patience):
		return errors.New("it cannot be killed")
	}
	switch {
	case stuck:
		return errSilent
	case c.last:
		return nil
	case c.failure != nil:
		return c.failure
	case c.status.Signaled():
		return errors.New("it died of " + signals.Name(c.status.Signal()))
	}
	return fmt.Errorf("it exited with status %d", c.status.ExitStatus())
}

func (c *companion) kill() {
	c.reaping.Lock()
	defer c.reaping.Unlock()
	if !serial.Closed(c.reaped) {
		_ = unix.Kill(c.pid, unix.SIGKILL) // an unreaped child: the PID is safe
	}
}
