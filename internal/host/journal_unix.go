//go:build unix

package host

import (
	"context"
	"errors"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
)

// A FIFO's reader is often started at the same moment. Nothing signals its arrival.
const fifoPatience, fifoInterval = 5 * time.Second, 10 * time.Millisecond

// descriptorNamed recognises a path such as /dev/fd/3. Opening it anew would
// fail for a socket, and lose the position in a file.
func descriptorNamed(name string) (fd int, ok bool) { return descriptor.Named(name) }

func checkWritable(fd int) error {
	mode, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err == nil && mode&unix.O_ACCMODE == unix.O_RDONLY {
		return errors.New("it is not open for writing")
	}
	return err
}

func (r *run) openInPlace(ctx context.Context, name string) (*os.File, error) {
	if fd, ok := descriptorNamed(name); ok {
		if err := checkWritable(fd); err != nil {
			return nil, err
		}
		if r.config.Wrapper {
			r.withhold(fd)
		}
		return descriptor.Copy(fd, name)
	}
	for waited := time.Duration(0); ; waited += fifoInterval {
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND|unix.O_NONBLOCK|unix.O_NOCTTY, 0o666)
		if err == nil && runtime.GOOS == "darwin" { // Go does not poll a FIFO there, so a full one would give EAGAIN
			_ = descriptor.Control(file, func(fd int) error { return unix.SetNonblock(fd, false) }) // cannot fail on an open descriptor
		}
		if !errors.Is(err, unix.ENXIO) {
			return file, err
		}
		if info, statErr := os.Stat(name); statErr != nil || info.Mode()&os.ModeNamedPipe == 0 {
			return nil, err
		}
		if waited >= fifoPatience || ctx.Err() != nil {
			return nil, errors.New("the FIFO has no reader")
		}
		time.Sleep(fifoInterval)
	}
}
