package isolate

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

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

func mountLayer(s *wire.Sandbox, m wire.Mount, at string) error {
	if err := holdLayer(s.LayerLock); err != nil {
		return err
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
