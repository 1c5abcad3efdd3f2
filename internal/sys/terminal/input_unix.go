//go:build unix

package terminal

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/relay"
)

// A terminal's end of input is a keystroke that one read uses up, and nothing
// tells when. So it is looked for, ever more rarely, and typed again.
const firstLook, slowestLook = 5 * time.Millisecond, 250 * time.Millisecond

// Keys returns the two ends of a relay that types what from holds into the
// terminal, and then end of file. From may be nil. Closing them ends the relay.
func (p *PTY) Keys(from io.Reader) (io.ReadWriteCloser, error) {
	k := &keys{pty: p, from: from, stopped: make(chan struct{})}
	if file, ok := from.(*os.File); ok {
		var err error
		if k.file, err = newInterruptible(file); err != nil {
			return nil, err
		}
		k.from = k.file
	}
	return k, nil
}

type keys struct {
	pty     *PTY
	from    io.Reader      // nil after its end
	file    *interruptible // from, if that is a file
	stopped chan struct{}
	stop    sync.Once

	toldRaw bool // end of file has been typed since the terminal became raw
}

func (k *keys) Read(buffer []byte) (int, error) {
	if k.pty.keyboard != nil {
		select {
		case <-k.pty.attached: // reading from the background would stop the host
		case <-k.stopped:
			return 0, io.EOF
		}
	}
	if k.from != nil {
		n, err := k.from.Read(buffer)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		if k.from = nil; n > 0 {
			return n, nil
		}
	}
	for pause := firstLook; ; pause = min(2*pause, slowestLook) {
		select {
		case <-k.stopped:
			return 0, io.EOF
		case <-time.After(pause):
		}
		if key, due := k.endOfFile(); due {
			return copy(buffer, []byte{key}), nil
		}
	}
}

// endOfFile returns that key, and whether to type it now. A raw terminal gets
// it once: line editors take it for the end, and others for a command.
func (k *keys) endOfFile() (key byte, due bool) {
	modes, err := modesOf(k.pty.Slave)
	if err != nil {
		return 0, false
	}
	raw := modes.Lflag&unix.ICANON == 0
	_ = descriptor.Control(k.pty.Slave, func(fd int) error {
		unread, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		due = err == nil && unread == 0 && (!raw || !k.toldRaw)
		return nil
	})
	k.toldRaw = raw && (k.toldRaw || due)
	return modes.Cc[unix.VEOF], due
}

func (k *keys) Write(data []byte) (int, error) {
	n, err := k.pty.Master.Write(data)
	if err != nil {
		return n, os.ErrClosed // the workload is no longer there to read
	}
	return n, nil
}

func (k *keys) Close() error {
	k.stop.Do(func() {
		close(k.stopped)
		if k.file != nil {
			k.file.Close()
		}
	})
	return nil
}

// An interruptible reads a file that others share and that so must stay in
// blocking mode. Once closed, it takes no keystroke that was meant for them.
type interruptible struct {
	file, wake, waker *os.File
}

func newInterruptible(file *os.File) (_ *interruptible, err error) {
	r := &interruptible{}
	if r.file, err = relay.Duplicate(file); err != nil {
		return nil, err
	}
	if r.wake, r.waker, err = os.Pipe(); err != nil {
		r.file.Close()
		return nil, err
	}
	return r, nil
}

func (r *interruptible) Read(buffer []byte) (int, error) {
	fds := []unix.PollFd{{Events: unix.POLLIN}, {Events: unix.POLLIN}}
	err := descriptor.Control(r.file, func(file int) error {
		return descriptor.Control(r.wake, func(wake int) error {
			fds[0].Fd, fds[1].Fd = int32(file), int32(wake)
			for {
				if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
					return err
				}
			}
		})
	})
	if err != nil || fds[1].Revents != 0 {
		return 0, io.EOF
	}
	n, err := r.file.Read(buffer)
	if errors.Is(err, unix.EIO) { // the terminal hung up
		return n, io.EOF
	}
	return n, err
}

func (r *interruptible) Close() {
	r.waker.Close()
	r.wake.Close()
	r.file.Close()
}
