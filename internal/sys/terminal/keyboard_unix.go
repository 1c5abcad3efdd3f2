//go:build unix

package terminal

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/relay"
)

// A keyboard is the host's terminal, which a shell, a pager and other jobs use too.
//
// While the workload leaves its own terminal's modes alone, so does the host, and
// it reads a line only when the workload waits for one. When the workload changes
// them, the host takes the keyboard: it makes that raw and passes on every key.
// The methods do nothing on a nil keyboard.
type keyboard struct {
	pty      *PTY
	file     *os.File
	controls bool // it is this process's controlling terminal
	always   bool // it is taken whatever the workload does, since its signals would be lost
	polls    func() bool
	// These two never block, and are this process's alone. Either may be nil.
	reader, probe *os.File

	mu         sync.Mutex
	start      unix.Termios  // the workload's modes as it got them
	found, set *unix.Termios // the host's before and after it was taken; nil while it is not
	leader     int           // of the workload, once it has started
	lent       bool
	closed     bool
	echo       echo
}

func openKeyboard(p *PTY, options Options) (*keyboard, error) {
	modes, err := modesOf(p.Slave)
	if err != nil {
		return nil, err
	}
	k := &keyboard{pty: p, start: *modes, polls: options.Polls}
	if k.file, err = relay.Duplicate(options.In); err != nil {
		return nil, err
	}
	if k.controls = Controls(k.file); k.controls {
		k.reader = openUnshared("/dev/tty")
	}
	k.probe = openUnshared(p.Slave.Name())
	k.always = !k.controls || (!options.PassesSignals && options.Alone)
	return k, nil
}

// watchModes adjusts at once, for a password prompt that reaches the screen through
// a pipe. Linux wakes a terminal's writers at each change of its modes.
func (k *keyboard) watchModes() {
	if raw, err := k.probe.SyscallConn(); err == nil {
		_ = raw.Write(func(uintptr) (done bool) { k.adjust(); return false }) // until it is closed
	}
}

func openUnshared(name string) *os.File {
	file, _ := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0) // there is a way to do without
	return file
}

// adjust takes the keyboard or gives it back, and reports whether it is taken.
func (k *keyboard) adjust() (taken bool) {
	if k == nil {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.adjustLocked()
}

func (k *keyboard) adjustLocked() (taken bool) {
	inner, err := modesOf(k.pty.Slave)
	if err != nil || k.closed || !inForeground(k.file) {
		return false
	}
	if k.lent || !k.wanted(inner) {
		k.giveBack()
		return false
	}
	// A program that moves the cursor with bare newlines needs them left alone.
	bare := k.pty.screen != nil && translates(&k.start) && !translates(inner)
	if k.set != nil && bare == (translates(k.found) && !translates(k.set)) {
		return true
	}
	now, err := modesOf(k.file)
	if err != nil {
		return false
	}
	if k.found == nil {
		k.found = new(*now)
	}
	now.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	now.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	now.Cc[unix.VMIN], now.Cc[unix.VTIME] = 1, 0
	if now.Oflag |= k.found.Oflag & unix.OPOST; bare {
		now.Oflag &^= unix.OPOST
	}
	k.set = now
	_ = apply(k.file, now) // a cooked keyboard still works
	return true
}

// wanted reports whether the workload would have made a terminal of the host's its own.
func (k *keyboard) wanted(inner *unix.Termios) bool {
	changed := k.start.Lflag&^inner.Lflag&(unix.ICANON|unix.ECHO|unix.ISIG) != 0 || (k.start.Lflag&unix.ICANON == 0 && inner.Lflag != k.start.Lflag)
	return k.always || changed || k.runsJob()
}

// runsJob reports whether a shell in the workload has put a job of its own into
// the foreground. The keys that send signals are then for that job alone.
func (k *keyboard) runsJob() (other bool) {
	_ = descriptor.Control(k.pty.Master, func(fd int) error {
		group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
		// A terminal remembers a group that has gone.
		other = err == nil && k.leader != 0 && int32(group) > 1 && int(int32(group)) != k.leader && !errors.Is(unix.Kill(-int(int32(group)), 0), unix.ESRCH)
		return nil
	})
	return other
}

// giveBack undoes the changes that still stand, and leaves those that a neighbour has made since.
func (k *keyboard) giveBack() {
	if k.set == nil {
		return
	}
	if now, err := modesOf(k.file); err == nil {
		now.Iflag = undo(now.Iflag, k.found.Iflag, k.set.Iflag)
		now.Oflag = undo(now.Oflag, k.found.Oflag, k.set.Oflag)
		now.Lflag = undo(now.Lflag, k.found.Lflag, k.set.Lflag)
		for i, key := range now.Cc {
			if key == k.set.Cc[i] {
				now.Cc[i] = k.found.Cc[i]
			}
		}
		_ = apply(k.file, now) // it may have hung up
	}
	k.found, k.set = nil, nil
}

func undo[Flags ~uint32 | ~uint64](now, found, set Flags) Flags {
	changed := found ^ set
	return now&^changed | found&changed
}

// continued follows a stop, during which the shell may have set modes of its own.
func (k *keyboard) continued() {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if now, err := modesOf(k.file); err == nil && k.set != nil && (*now != *k.set || !inForeground(k.file)) {
		k.found, k.set = nil, nil
	}
	k.adjustLocked()
}

func (k *keyboard) lend(lent bool) (had bool) {
	if k == nil {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	had, k.lent = k.set != nil, lent
	k.adjustLocked()
	return had
}

// awaited reports whether a process of the workload is blocked in a read of its terminal.
func (k *keyboard) awaited() (blocked bool) {
	_ = descriptor.Control(k.probe, func(fd int) error { blocked = hasReader(fd); return nil })
	return blocked
}

func (k *keyboard) close() {
	if k == nil {
		return
	}
	k.mu.Lock()
	if k.closed = true; inForeground(k.file) {
		k.giveBack()
	}
	k.mu.Unlock() // closing the probe waits for watchModes
	k.file.Close()
	k.reader.Close()
	k.probe.Close()
}

func cooked(modes *unix.Termios) bool {
	const usual = unix.ICANON | unix.ECHO | unix.ISIG
	return modes.Lflag&usual == usual
}

// translates reports whether a newline is sent as a carriage return and a newline.
func translates(modes *unix.Termios) bool {
	const both = unix.OPOST | unix.ONLCR
	return modes.Oflag&both == both
}
