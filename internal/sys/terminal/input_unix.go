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
// terminal and then, unless it is to stay open, end of file. From may be nil.
// Closing them ends the relay.
func (p *PTY) Keys(from io.Reader, staysOpen bool) (io.ReadWriteCloser, error) {
	k := &keys{pty: p, from: from, staysOpen: staysOpen, stopped: make(chan struct{})}
	if file, ok := from.(*os.File); ok {
		var err error
		if k.file, err = newInterruptible(file); err != nil {
			return nil, err
		}
		if k.from = k.file; p.keyboard != nil {
			k.from = &typing{keyboard: p.keyboard, wait: k.file}
		}
	}
	return k, nil
}

type keys struct {
	pty       *PTY
	from      io.Reader      // nil after its end
	file      *interruptible // from, if that is a file
	staysOpen bool
	stopped   chan struct{}
	stop      sync.Once

	toldRaw bool // end of file has been typed since the terminal became raw
	column  int  // how much of the current line has been typed
}

func (k *keys) Read(buffer []byte) (int, error) {
	if k.from != nil {
		n, err := k.from.Read(buffer)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		if k.from = nil; n > 0 {
			return n, nil
		}
	}
	if k.staysOpen {
		<-k.stopped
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
	due = !k.pty.unread() && (!raw || !k.toldRaw)
	k.toldRaw = raw && (k.toldRaw || due)
	return modes.Cc[unix.VEOF], due
}

func (k *keys) Write(data []byte) (int, error) {
	typed := data
	if k.pty.keyboard == nil {
		typed = k.fold(data)
	}
	if _, err := k.pty.Master.Write(typed); err != nil {
		return 0, os.ErrClosed // the workload is no longer there to read
	}
	return len(data), nil
}

// fold hands a long line over in parts, since a terminal drops what does not fit.
// In the middle of a line, the key for end of file only ends the part.
func (k *keys) fold(data []byte) (typed []byte) {
	modes, err := modesOf(k.pty.Slave)
	if err != nil || modes.Lflag&unix.ICANON == 0 {
		k.column = 0
		return data
	}
	for _, c := range data {
		if c == '\n' || c == modes.Cc[unix.VEOF] || (c == '\r' && modes.Iflag&unix.ICRNL != 0) {
			k.column = 0
		} else if k.column++; k.column > maxLine {
			typed, k.column = append(typed, modes.Cc[unix.VEOF]), 1
		}
		typed = append(typed, c)
	}
	return typed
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
// blocking mode. Once closed, it takes nothing that was meant for them.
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

// await waits that long or, if limit is negative, for ever; but if forInput, only
// until there is some. Its error is [io.EOF], after Close.
func (r *interruptible) await(forInput bool, limit time.Duration) (pending bool, err error) {
	fds := []unix.PollFd{{Fd: -1, Events: unix.POLLIN}, {Events: unix.POLLIN}}
	err = descriptor.Control(r.file, func(file int) error {
		return descriptor.Control(r.wake, func(wake int) error {
			if fds[1].Fd = int32(wake); forInput {
				fds[0].Fd = int32(file)
			}
			for {
				if _, err := unix.Poll(fds, int(limit.Milliseconds())); !errors.Is(err, unix.EINTR) {
					return err
				}
			}
		})
	})
	if err != nil || fds[1].Revents != 0 {
		return false, io.EOF
	}
	return fds[0].Revents != 0, nil
}

func (r *interruptible) Read(buffer []byte) (int, error) {
	if _, err := r.await(true, -time.Millisecond); err != nil {
		return 0, err
	}
	return r.file.Read(buffer)
}

func (r *interruptible) Close() {
	r.waker.Close()
	r.wake.Close()
	r.file.Close()
}
