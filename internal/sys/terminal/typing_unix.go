//go:build unix

package terminal

import (
	"cmp"
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
)

// Nothing portable tells of a change to a terminal's modes, of a read on it, or that the
// shell has put a running job into the foreground. So these are looked for.
const (
	firstGlance, slowestGlance = 5 * time.Millisecond, 100 * time.Millisecond
	// A neighbour gets this long to read a key, before a workload that may want it does.
	firstOffer, slowestOffer = 40 * time.Millisecond, time.Second
)

// typing reads the keys that are meant for the workload.
type typing struct {
	*keyboard
	wait *interruptible
	rest []byte
}

func (t *typing) Read(buffer []byte) (n int, err error) {
	for len(t.rest) == 0 && err == nil {
		t.rest, err = t.next()
	}
	n = copy(buffer, t.rest)
	t.rest = t.rest[n:]
	return n, err
}

func (t *typing) next() ([]byte, error) {
	var offer time.Time
	for pause, patience := firstGlance, firstOffer; ; pause = min(2*pause, slowestGlance) {
		pending, err := t.wait.await(true, pause)
		if err != nil {
			return nil, err
		}
		switch taken := t.adjust(); {
		case !pending:
			offer, patience = time.Time{}, firstOffer
			continue
		case taken:
			return t.read()
		case !inForeground(t.file) || t.pty.unread():
		case t.awaited():
			return t.read()
		case offer.IsZero():
			offer, pause = time.Now().Add(patience), firstGlance
		case time.Now().After(offer):
			if t.polls() {
				return t.read()
			}
			patience = min(2*patience, slowestOffer)
			offer = time.Now().Add(patience)
		}
		if _, err := t.wait.await(false, pause); err != nil { // the keys stay where they are
			return nil, err
		}
	}
}

// read returns what to type into the workload's terminal, which is nothing if a neighbour was quicker.
func (t *typing) read() ([]byte, error) {
	keys, n := make([]byte, maxLine), 0
	outer, err := modesOf(t.file)
	if err == nil {
		err = descriptor.Control(cmp.Or(t.reader, t.file), func(fd int) (err error) {
			n, err = unix.Read(fd, keys)
			return err
		})
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	inner, gone := modesOf(t.pty.Slave)
	switch {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
		return nil, nil
	case err != nil || gone != nil || (n == 0 && outer.Lflag&unix.ICANON == 0 && outer.Cc[unix.VMIN] > 0): // it has hung up
		return nil, io.EOF
	case outer.Lflag&unix.ICANON == 0 || inner.Lflag&unix.ICANON == 0:
		return keys[:n], nil
	}
	typed, shown := retype(keys[:n], inner)
	t.echo.expect(shown)
	return typed, nil
}

// retype returns the keys that give a terminal a line which another has already
// edited and shown, and what that terminal will show for them.
func retype(line []byte, modes *unix.Termios) (keys, shown []byte) {
	for _, c := range line {
		switch control := (c < ' ' || c == 0x7f) && c != '\t'; {
		case c == '\n' && translates(modes):
			keys, shown = append(keys, c), append(shown, '\r', c)
		case c == '\n' || !control || modes.Lflag&unix.IEXTEN == 0:
			keys, shown = append(keys, c), append(shown, c)
		case modes.Lflag&unix.ECHOCTL != 0:
			keys, shown = append(keys, modes.Cc[unix.VLNEXT], c), append(shown, '^', '\b', '^', c^0x40)
		default:
			keys, shown = append(keys, modes.Cc[unix.VLNEXT], c), append(shown, c)
		}
	}
	if len(line) == 0 || line[len(line)-1] != '\n' { // Ctrl-D ended it
		keys = append(keys, modes.Cc[unix.VEOF])
	}
	if modes.Lflag&unix.ECHO == 0 {
		return keys, nil
	}
	return keys, shown
}
