package isolate

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/wire"
)

// layerCapabilities are those that overlayfs uses on its mounter's behalf.
func layerCapabilities(s *wire.Sandbox) []uintptr {
	if s.Home == nil && !slices.ContainsFunc(s.Mounts, func(m wire.Mount) bool { return m.Kind == wire.Layered }) {
		return nil
	}
	return []uintptr{unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_CHOWN, unix.CAP_FSETID}
}

// holdLayer takes a lock beside the host's, which no process outside has a copy of. It is
// never closed, and so lasts as long as the init does, and the overlay is mounted.
func holdLayer(hosts *os.File) error {
	defer hosts.Close()
	fd, err := unix.Open("/proc/self/fd/"+strconv.Itoa(int(hosts.Fd())), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		err = unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB)
	}
	if err != nil {
		return fmt.Errorf("lock the overlay: %w", err)
	}
	return nil
}

// sandboxBuilt is closed when it is. It is nil unless there is an overlay.
var sandboxBuilt chan struct{}

func mountLayer(s *wire.Sandbox, m wire.Mount, at string) error {
	if sandboxBuilt == nil {
		sandboxBuilt = make(chan struct{})
		awaitRenames(s)
		if err := cmp.Or(holdLayer(s.LayerLock), listenForRefresh(s, m.Source)); err != nil {
			return err
		}
	}
	// Without volatile, the end of each run would flush the layer's whole file system. See package flush.
	options := "userxattr,volatile"
	for _, dir := range [][2]string{{"lowerdir", m.Target}, {"upperdir", m.Source + "/upper"}, {"workdir", m.Source + "/work"}} {
		fd, err := openExactly(dir[1])
		if err != nil {
			return &os.PathError{Op: "open", Path: dir[1], Err: err}
		}
		defer unix.Close(fd)
		options += "," + dir[0] + "=/proc/self/fd/" + strconv.Itoa(fd) // a path could hold a comma
	}
	err := mountNew("overlay", at, unix.MS_NOSUID|unix.MS_NODEV, options)
	switch {
	case errors.Is(err, unix.ENODEV):
		return errors.New("this kernel has no overlay file system")
	case errors.Is(err, unix.EINVAL):
		return fmt.Errorf("the overlay was refused (%w); if %s is on NFS or on another overlay, set XDG_STATE_HOME to a directory that is not", err, m.Source)
	}
	return err
}

// listenForRefresh starts the thread that serves [wire.LayerSocket].
func listenForRefresh(s *wire.Sandbox, layerDir string) error {
	dir, err := openExactly(layerDir)
	if err != nil {
		return &os.PathError{Op: "open", Path: layerDir, Err: err}
	}
	defer unix.Close(dir)
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		address := &unix.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(dir) + "/" + wire.LayerSocket}
		err = cmp.Or(unix.Bind(socket, address), unix.Listen(socket, 8))
	}
	if err != nil {
		return fmt.Errorf("listen in %s: %w", layerDir, err)
	}
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		started <- unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0) // every thread is about to become the workload's user
		<-sandboxBuilt
		sets := [2]unix.CapUserData{{Effective: 1 << unix.CAP_SYS_ADMIN, Permitted: 1 << unix.CAP_SYS_ADMIN}}
		_ = unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) // or each refresh says so
		for {
			if peer, _, err := unix.Accept4(socket, unix.SOCK_CLOEXEC); err == nil {
				refresh(s, peer)
				unix.Close(peer)
			} else if !errors.Is(err, unix.EINTR) {
				time.Sleep(100 * time.Millisecond) // for memory or a descriptor
			}
		}
	}()
	return <-started
}

func refresh(s *wire.Sandbox, peer int) {
	// A process outside has no number in here.
	if who, err := unix.GetsockoptUcred(peer, unix.SOL_SOCKET, unix.SO_PEERCRED); err != nil || who.Pid != 0 {
		return
	}
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(root)
	}
	for _, m := range s.Mounts {
		if m.Kind == wire.Layered {
			err = cmp.Or(err, dropCache(m.Target))
		}
	}
	answer, rights := []byte{0}, unix.UnixRights(root)
	if err != nil {
		answer, rights = []byte(err.Error()), nil
	}
	_ = unix.Sendmsg(peer, answer, rights, nil, unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT) // it may have gone
}

// dropCache remounts a file system with no change, which drops each directory entry that is not in use.
func dropCache(mount string) error {
	at, err := openExactly(mount)
	if err != nil {
		return &os.PathError{Op: "open", Path: mount, Err: err}
	}
	defer unix.Close(at)
	system, err := unix.Fspick(at, "", unix.FSPICK_CLOEXEC|unix.FSPICK_EMPTY_PATH)
	if err != nil {
		return os.NewSyscallError("fspick", err)
	}
	defer unix.Close(system)
	return os.NewSyscallError("fsconfig", unix.FsconfigReconfigure(system))
}

// serveLayer is called on the restricted thread, once the sandbox is built.
func serveLayer(s *wire.Sandbox) error {
	if sandboxBuilt == nil {
		return nil
	}
	close(sandboxBuilt)
	if !s.Filter.Enabled || s.Watched != nil { // a process can have only one watcher
		return nil
	}
	return showRenames()
}
