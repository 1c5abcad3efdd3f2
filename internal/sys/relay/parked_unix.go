//go:build unix

package relay

import (
	"os"

	"golang.org/x/sys/unix"
)

// Parked keeps a stream open that another process is reading. As an [os.File] it
// would be in the runtime's poller, and wake this process at every write.
type Parked struct {
	fd   int
	held bool
}

// Park takes file over. If no descriptor is to be had, the stream is not kept.
func Park(file *os.File) *Parked {
	defer file.Close()
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	return &Parked{fd: fd, held: err == nil}
}

// Take returns the stream the first time, and after that nil.
func (p *Parked) Take() *os.File {
	if !p.held {
		return nil
	}
	p.held = false
	return os.NewFile(uintptr(p.fd), "output")
}
