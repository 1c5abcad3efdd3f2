//go:build unix

package contain

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A FIFO's reader is often started at the same moment. Nothing signals its arrival.
const fifoPatience, fifoInterval = 5 * time.Second, 10 * time.Millisecond

// descriptorNamed recognises a path such as /dev/fd/3. Opening it anew would
// fail for a socket, and lose the position in a file.
func descriptorNamed(name string) (fd int, ok bool) {
	switch name {
	case "/dev/stdout":
		return 1, true
	case "/dev/stderr":
		return 2, true
	}
	for _, dir := range []string{"/dev/fd/", "/proc/self/fd/"} {
		if number, ok := strings.CutPrefix(name, dir); ok {
			fd, err := strconv.Atoi(number)
			return fd, err == nil
		}
	}
	return 0, false
}

func (r *run) openInPlace(name string) (*os.File, error) {
	if fd, ok := descriptorNamed(name); ok {
		return r.openDescriptor(fd, name)
	}
	for waited := time.Duration(0); ; waited += fifoInterval {
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND|unix.O_NONBLOCK|unix.O_NOCTTY, 0o666)
		if !errors.Is(err, unix.ENXIO) {
			return file, err
		}
		if info, statErr := os.Stat(name); statErr != nil || info.Mode()&os.ModeNamedPipe == 0 {
			return nil, err
		}
		if waited >= fifoPatience || r.context().Err() != nil {
			return nil, errors.New("the FIFO has no reader")
		}
		time.Sleep(fifoInterval)
	}
}

func (r *run) openDescriptor(fd int, name string) (*os.File, error) {
	mode, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil {
		return nil, err
	}
	if mode&unix.O_ACCMODE == unix.O_RDONLY {
		return nil, errors.New("it is not open for writing")
	}
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, err
	}
	r.withhold(fd)
	return os.NewFile(uintptr(copied), name), nil
}
