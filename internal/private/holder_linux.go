package private

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/gateway/inside"
	"github.com/contain/contain/internal/helper/companion"
	"github.com/contain/contain/internal/sandbox/isolate"
	"github.com/contain/contain/internal/wire"
)

const role = "contain-private"

func init() { companion.Enter(role, begin) }

// holding is the holder's service, which finds nothing.
type holding struct{}

func (holding) Findings(wire.Brief) wire.Findings { return wire.Findings{} }

func begin(settings *wire.Companion, _ companion.Parent) (companion.Service, error) {
	p := settings.Private
	fd, err := detach(p.Orders)
	if err != nil {
		return nil, err
	}
	orders := wire.Open[wire.Reply, wire.Order](fd, false)
	go func() {
		runtime.LockOSThread() // capabilities belong to a thread
		err := setUp(p)
		if orders.Send(wire.Reply{Failed: wire.Fail(wire.Supervising, err)}) == nil && err == nil {
			obey(orders)
		}
		select {} // the end of a thread could be taken for the death of a parent
	}()
	return holding{}, nil
}

// detach returns a descriptor that is the caller's in place of file.
func detach(file *os.File) (int, error) {
	defer file.Close()
	return unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 3)
}

func setUp(p *wire.Namespaces) error {
	if err := mountAll(p); err != nil {
		return err
	}
	if err := inside.OpenWayOut(p); err != nil {
		return err
	}
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte(p.LowestPort), 0) // in a container it may be read-only
	gateway, err := detach(p.Gateway)
	if err != nil {
		return err
	}
	go inside.Serve(gateway)
	if err := inside.ServeOffers(p.Offered); err != nil || !p.UserNamespace {
		return err
	}
	if err := isolate.AdoptSSHConfig(); err != nil {
		return err
	}
	// With none that is inheritable there is none that is ambient, so its children get none.
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	return os.NewSyscallError("capset", unix.Capset(&header, &sets[0]))
}

func mountAll(p *wire.Namespaces) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("cannot mount in the new namespace: %w", err)
	}
	here, _ := unix.Getwd()
	// The sources are about to be covered, so they are opened first.
	sources := make([]string, len(p.Mounts))
	for i, m := range p.Mounts {
		if m.Kind == wire.Writable {
			fd, err := unix.Open(m.Source, unix.O_PATH|unix.O_CLOEXEC, 0)
			if err != nil {
				return &fs.PathError{Op: "open", Path: m.Source, Err: err}
			}
			defer unix.Close(fd)
			sources[i] = "/proc/self/fd/" + strconv.Itoa(fd)
		}
	}
	for i, m := range p.Mounts {
		if err := mount(m, sources[i]); err != nil {
			return fmt.Errorf("cannot mount %s: %w", m.Target, err)
		}
	}
	for _, dir := range p.Dirs {
		if _, err := os.Stat(dir); err != nil {
			if err := errors.Join(makeParents(dir), os.Mkdir(dir, 0), os.Chmod(dir, fs.ModeSticky|fs.ModePerm)); err != nil {
				return err
			}
		}
	}
	_ = unix.Chdir(here) // which may now be another directory; one that cannot be named is kept
	if err := unix.Mount("mqueue", "/dev/mqueue", "mqueue", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("cannot mount /dev/mqueue: %w", err)
	}
	return nil
}

func mount(m wire.Mount, source string) error {
	if m.Kind == wire.Memory {
		return unix.Mount("tmpfs", m.Target, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777")
	}
	if _, err := os.Lstat(m.Target); err != nil {
		if err := makeParents(m.Target); err != nil {
			return err
		}
		switch info, _ := os.Stat(source); {
		case m.Kind == wire.Link:
			err = os.Symlink(m.Source, m.Target)
		case info != nil && info.IsDir():
			err = os.Mkdir(m.Target, 0o700)
		default:
			err = os.WriteFile(m.Target, nil, 0o600)
		}
		if err != nil {
			return err
		}
	}
	if m.Kind == wire.Link {
		return nil
	}
	return unix.Mount(source, m.Target, "", unix.MS_BIND|unix.MS_REC, "")
}

// makeParents leaves them open to any user that the workload may have.
func makeParents(name string) error {
	defer unix.Umask(unix.Umask(0))
	return os.MkdirAll(path.Dir(name), 0o755)
}

func obey(orders *wire.Conn[wire.Reply, wire.Order]) {
	for {
		order, err := orders.Receive()
		if err != nil {
			return
		}
		var reply wire.Reply
		if order.Child == nil {
			_, _ = unix.Setsid() // it leads no group, so this cannot fail
			_ = unix.Chdir("/")
		} else {
			reply.Forked, err = spawn(&order)
			order.Child.Close()
		}
		if _, bare := err.(syscall.Errno); bare { //nolint:errorlint // a wrapped one is not the program's
			reply.Failed = wire.Fail(wire.Executing, err)
		} else if errors.Is(err, cgroup.ErrCannotEnter) {
			reply.Failed = wire.Fail(wire.Placing, err)
		} else {
			reply.Failed = wire.Fail(wire.Supervising, err)
		}
		if orders.Send(reply) != nil {
			return
		}
	}
}

func spawn(order *wire.Order) (int, error) {
	s := order.Child
	attr := &syscall.ProcAttr{Dir: s.Dir, Env: order.Env, Sys: cmp.Or(s.Sys, &syscall.SysProcAttr{})}
	for _, file := range s.Files {
		attr.Files = append(attr.Files, file.Fd())
	}
	if s.Terminal != nil {
		attr.Sys.Ctty = int(s.Terminal.Fd())
	}
	// With a Pdeathsig, the child would see a parent other than this process, and take that for its death.
	attr.Sys.Cloneflags, attr.Sys.Pdeathsig = attr.Sys.Cloneflags|unix.CLONE_PARENT, 0
	if attr.Sys.Chroot == "" && unix.Chdir(s.Dir) == nil { // a leader with another user may only be able to inherit it
		attr.Dir = ""
	}
	var direct *Holder
	return direct.Spawner(cgroup.Group(s.Cgroup))(order.Path, order.Argv, attr)
}
