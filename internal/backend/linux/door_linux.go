package linux

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/sandbox/isolate"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/subreaper"
)

var (
	errNoLeader = errors.New("it is empty, and has no leader to signal")
	errPaused   = remedy.For(errors.New("it is paused"), "resume it first")
)

// A door is the way into a named workload. Any other has a nil one, on which the
// methods that a tree calls do nothing.
//
//	supervisor ── guest ── command            the guest is outside the cgroup
//	supervisor ── init ── guest ── command    with a sandbox or a PID namespace
type door struct {
	tree    *tree
	start   *wire.Start
	dir     string
	refusal error
	init    *isolate.Door // nil if guests are this process's own children

	led                             context.Context // done when the leader has exited
	phases                          backend.Phases
	endLeader, endRunning, endGrace context.CancelFunc
	vacated                         context.Context // done when a job with no command is to end
	vacate                          context.CancelFunc

	admitting sync.Mutex    // held while a new child is not yet known as a guest
	admitted  chan struct{} // has a token if there has been one since the reaper last looked
	over      bool          // the reaper has found no child, for good
	program   *os.File      // that a sandbox's guests are executed from

	limits jobLimits

	mu     sync.Mutex
	guests map[int]procfs.Stat
	idle   []*guest
}

// newDoor comes before the launch, while this process is in the host's directory.
func newDoor(start *wire.Start) *door {
	if start.Naming.Name == "" {
		return nil
	}
	d := &door{start: start, dir: start.Dir, admitted: make(chan struct{}, 1), guests: map[int]procfs.Stat{}}
	d.led, d.endLeader = context.WithCancel(context.Background())
	context.AfterFunc(d.led, d.dismissIdle)
	d.phases.Running, d.endRunning = context.WithCancel(context.Background())
	d.phases.Grace, d.endGrace = context.WithCancel(context.Background())
	d.vacated, d.vacate = context.WithCancel(context.Background())
	if !path.IsAbs(d.dir) {
		cwd, err := syscall.Getwd()
		if d.dir = path.Join(cwd, d.dir); err != nil {
			d.refusal = fmt.Errorf("its working directory is unknown: %w", err)
		}
	}
	if sys := start.Sys; sys != nil && (sys.Chroot != "" || sys.Cloneflags|sys.Unshareflags != 0) {
		d.refusal = fmt.Errorf("its leader has a root or namespaces from SysProcAttr, which no other command can join: %w", errors.ErrUnsupported)
	}
	if plan := start.Isolation.Plan; plan != nil {
		plan.Door, plan.Empty = true, start.Empty
		if plan.Sandbox != nil {
			d.dir = plan.Sandbox.Dir
		}
		if !plan.PIDNamespace && !plan.Empty {
			d.refusal = remedy.For(fmt.Errorf("a sandbox with no namespaces cannot be entered once it runs a command: %w", errors.ErrUnsupported), "start it empty")
		}
	}
	return d
}

// open follows the launch.
func (d *door) open(t *tree, child *isolate.Launch) {
	if d == nil {
		return
	}
	d.tree, d.init = t, child.Door
	switch {
	case !d.start.Empty:
	case d.init != nil:
		context.AfterFunc(d.vacated, d.init.Vacate)
	default:
		changes := make(chan subreaper.Change, 1)
		child.Changes = changes
		context.AfterFunc(d.vacated, func() {
			changes <- subreaper.Change{}
			close(changes)
		})
	}
}

func (t *tree) Door() (backend.Door, error) {
	if t.door == nil {
		return nil, errors.New("it has no name")
	}
	return t.door, t.door.refusal
}

func (d *door) Phases() backend.Phases { return d.phases }

func (d *door) paused() bool { return d.tree.meter.counters("cgroup.events")["frozen"] != 0 }

func (d *door) namespaced() bool {
	plan := d.start.Isolation.Plan
	return plan != nil && plan.PIDNamespace
}

// user returns the job's user, or nil if that is its supervisor's.
func (d *door) user() *wire.Credential {
	if d.start.Sys == nil {
		return nil
	}
	return d.start.Sys.Credential
}

func (d *door) Describe(job *wire.Job) error {
	if d.paused() {
		return errPaused
	}
	job.Dir, job.User = d.dir, d.user()
	if p := d.start.Namespaces; p != nil {
		job.Private = &wire.PrivateJob{Tmp: p.Tmp, Published: p.Published, Offers: p.Offers}
	}
	if plan := d.start.Isolation.Plan; plan == nil {
		job.Cgroup, job.V1, job.PID = d.start.Site.Cgroup, d.start.Site.V1, os.Getpid()
	} else if s := plan.Sandbox; s != nil && slices.ContainsFunc(s.Mounts, func(m wire.Mount) bool { return m.Kind == wire.Terminals }) {
		job.Terminals = "/proc/" + strconv.Itoa(d.tree.init) + "/root/dev/pts/ptmx"
	}
	return nil
}

// admit starts a guest.
func (d *door) admit() (*guest, error) {
	pair, err := descriptor.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "lease")
	defer theirs.Close()
	d.admitting.Lock()
	defer d.admitting.Unlock()
	pid, err := d.spawn(theirs)
	if err != nil {
		unix.Close(pair[0])
		return nil, err
	}
	g := &guest{door: d, Stat: procfs.Look(pid, d.adopter()), lease: wire.Open[wire.Request, wire.Notice](pair[0], true)}
	d.living() // which forgets the dead
	d.mu.Lock()
	d.guests[pid] = g.Stat
	d.mu.Unlock()
	select {
	case d.admitted <- struct{}{}:
	default:
	}
	return g, nil
}

func (d *door) spawn(lease *os.File) (pid int, err error) {
	switch {
	case d.over:
		return 0, errors.New("it has ended")
	case d.init == nil:
		return helper.StartGuest(lease, nil, d.tree.holder.Spawner(""))
	case d.program == nil && d.start.Isolation.Plan.Sandbox != nil:
		if d.program, err = helper.UnreadableSelf(); err != nil {
			return 0, err
		}
	}
	return d.init.Admit(lease, d.program)
}

// adopter returns the parent of the guests, which also gets their orphans.
func (d *door) adopter() int {
	if d.init != nil {
		return d.tree.init
	}
	return d.tree.root
}

// awaitGuest is for a reaper that has no child. It reports whether there is one
// again, and waits for that as long as the workload is held open.
func (d *door) awaitGuest() bool {
	if d == nil || d.init != nil {
		return false
	}
	select {
	case <-d.admitted:
		return true
	case <-d.led.Done():
	}
	d.admitting.Lock()
	defer d.admitting.Unlock()
	if d.over = len(d.admitted) == 0; !d.over {
		<-d.admitted
	}
	return !d.over
}

// leaderExited reports whether the leader's status is unknown, since this process never had it as a child.
func (d *door) leaderExited(status syscall.WaitStatus) (unknown bool) {
	if d == nil {
		return false
	}
	d.endLeader()
	return (d.start.Empty || d.start.Adopt != 0) && status == 0
}

func (d *door) stopping(everyone bool) {
	if d == nil {
		return
	}
	d.vacate()
	if everyone {
		d.endRunning()
	}
}

func (d *door) killing() {
	if d != nil {
		d.endGrace()
		d.stopping(true)
	}
}

func (d *door) close() {
	if d == nil {
		return
	}
	d.killing()
	d.endLeader()
	go func() { // an admission may be stuck with a process that could not be killed
		d.admitting.Lock()
		defer d.admitting.Unlock()
		d.over = true
		d.program.Close()
	}()
}
