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

// A launcher is the way into a named workload. Any other has a nil one, on which the
// methods that a tree calls do nothing.
//
//	supervisor ── guest ── command            the guest is outside the cgroup
//	supervisor ── init ── guest ── command    with a sandbox or a PID namespace
type launcher struct {
	tree    *tree
	start   *wire.Start
	dir     string
	refusal error
	init    *isolate.Spawner // nil if guests are this process's own children

	led                             context.Context // done when the leader has exited
	phases                          backend.Phases
	endLeader, endRunning, endGrace context.CancelFunc
	dismissed                       context.Context // done when a job with no command is to end
	dismiss                         context.CancelFunc

	admitting sync.Mutex    // held while a new child is not yet known as a guest
	admitted  chan struct{} // has a token if there has been one since the reaper last looked
	over      bool          // the reaper has found no child, for good
	program   *os.File      // that a sandbox's guests are executed from

	limits jobLimits

	mu     sync.Mutex
	guests map[int]procfs.Stat
	idle   []*guest
}

// newLauncher comes before the launch, while this process is in the host's directory.
func newLauncher(start *wire.Start) *launcher {
	if start.Naming.Name == "" {
		return nil
	}
	l := &launcher{start: start, dir: start.Dir, admitted: make(chan struct{}, 1), guests: map[int]procfs.Stat{}}
	l.led, l.endLeader = context.WithCancel(context.Background())
	context.AfterFunc(l.led, l.dismissIdle)
	l.phases.Running, l.endRunning = context.WithCancel(context.Background())
	l.phases.Grace, l.endGrace = context.WithCancel(context.Background())
	l.dismissed, l.dismiss = context.WithCancel(context.Background())
	if !path.IsAbs(l.dir) {
		cwd, err := syscall.Getwd()
		if l.dir = path.Join(cwd, l.dir); err != nil {
			l.refusal = fmt.Errorf("its working directory is unknown: %w", err)
		}
	}
	if sys := start.Sys; sys != nil && (sys.Chroot != "" || sys.Cloneflags|sys.Unshareflags != 0) {
		l.refusal = fmt.Errorf("its leader has a root or namespaces from SysProcAttr, which no other command can join: %w", errors.ErrUnsupported)
	}
	if plan := start.Isolation.Plan; plan != nil {
		plan.Spawns, plan.Empty = true, start.Empty
		if plan.Sandbox != nil {
			l.dir = plan.Sandbox.Dir
		}
		if !plan.PIDNamespace && !plan.Empty {
			l.refusal = remedy.For(fmt.Errorf("a sandbox with no namespaces cannot be entered once it runs a command: %w", errors.ErrUnsupported), "start it empty")
		}
	}
	return l
}

// open follows the launch.
func (l *launcher) open(t *tree, child *isolate.Launch) {
	if l == nil {
		return
	}
	l.tree, l.init = t, child.Spawner
	switch {
	case !l.start.Empty:
	case l.init != nil:
		context.AfterFunc(l.dismissed, l.init.Dismiss)
	default:
		changes := make(chan subreaper.Change, 1)
		child.Changes = changes
		context.AfterFunc(l.dismissed, func() {
			changes <- subreaper.Change{}
			close(changes)
		})
	}
}

func (t *tree) Launcher() (backend.Launcher, error) {
	if t.launcher == nil {
		return nil, errors.New("it has no name")
	}
	return t.launcher, t.launcher.refusal
}

func (l *launcher) Phases() backend.Phases { return l.phases }

func (l *launcher) paused() bool { return l.tree.meter.counters("cgroup.events")["frozen"] != 0 }

func (l *launcher) namespaced() bool {
	plan := l.start.Isolation.Plan
	return plan != nil && plan.PIDNamespace
}

// user returns the job's user, or nil if that is its supervisor's.
func (l *launcher) user() *wire.Credential {
	if l.start.Sys == nil {
		return nil
	}
	return l.start.Sys.Credential
}

func (l *launcher) Describe(job *wire.Job) error {
	if l.paused() {
		return errPaused
	}
	job.Dir, job.User = l.dir, l.user()
	if p := l.start.Namespaces; p != nil {
		job.Private = &wire.PrivateJob{Tmp: p.Tmp, Published: p.Published, Offers: p.Offers}
	}
	if plan := l.start.Isolation.Plan; plan == nil {
		job.Cgroup, job.V1, job.PID = l.start.Site.Cgroup, l.start.Site.V1, os.Getpid()
	} else if s := plan.Sandbox; s != nil && slices.ContainsFunc(s.Mounts, func(m wire.Mount) bool { return m.Kind == wire.Terminals }) {
		job.Terminals = "/proc/" + strconv.Itoa(l.tree.init) + "/root/dev/pts/ptmx"
	}
	return nil
}

// admit starts a guest.
func (l *launcher) admit() (*guest, error) {
	pair, err := descriptor.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "lease")
	defer theirs.Close()
	l.admitting.Lock()
	defer l.admitting.Unlock()
	pid, err := l.spawn(theirs)
	if err != nil {
		unix.Close(pair[0])
		return nil, err
	}
	g := &guest{launcher: l, Stat: procfs.Look(pid, l.adopter()), lease: wire.Open[wire.Request, wire.Notice](pair[0], true)}
	l.living() // which forgets the dead
	l.mu.Lock()
	l.guests[pid] = g.Stat
	l.mu.Unlock()
	select {
	case l.admitted <- struct{}{}:
	default:
	}
	return g, nil
}

func (l *launcher) spawn(lease *os.File) (pid int, err error) {
	switch {
	case l.over:
		return 0, errors.New("it has ended")
	case l.init == nil:
		return helper.StartGuest(lease, nil, l.tree.holder.Spawner(""))
	case l.program == nil && l.start.Isolation.Plan.Sandbox != nil:
		if l.program, err = helper.UnreadableSelf(); err != nil {
			return 0, err
		}
	}
	return l.init.Admit(lease, l.program)
}

// adopter returns the parent of the guests, which also gets their orphans.
func (l *launcher) adopter() int {
	if l.init != nil {
		return l.tree.init
	}
	return l.tree.root
}

// awaitGuest is for a reaper that has no child. It reports whether there is one
// again, and waits for that as long as the workload is held open.
func (l *launcher) awaitGuest() bool {
	if l == nil || l.init != nil {
		return false
	}
	select {
	case <-l.admitted:
		return true
	case <-l.led.Done():
	}
	l.admitting.Lock()
	defer l.admitting.Unlock()
	if l.over = len(l.admitted) == 0; !l.over {
		<-l.admitted
	}
	return !l.over
}

// leaderExited reports whether the leader's status is unknown, since this process never had it as a child.
func (l *launcher) leaderExited(status syscall.WaitStatus) (unknown bool) {
	if l == nil {
		return false
	}
	l.endLeader()
	return (l.start.Empty || l.start.Adopt != 0) && status == 0
}

func (l *launcher) stopping(everyone bool) {
	if l == nil {
		return
	}
	l.dismiss()
	if everyone {
		l.endRunning()
	}
}

func (l *launcher) killing() {
	if l != nil {
		l.endGrace()
		l.stopping(true)
	}
}

func (l *launcher) close() {
	if l == nil {
		return
	}
	l.killing()
	l.endLeader()
	go func() { // an admission may be stuck with a process that could not be killed
		l.admitting.Lock()
		defer l.admitting.Unlock()
		l.over = true
		l.program.Close()
	}()
}
