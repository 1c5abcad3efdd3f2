//go:build unix

// Package terminal gives a workload a pseudo-terminal, and looks after the host's own.
package terminal

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
)

// reset leaves the alternate screen without moving the cursor if it is not in
// use, shows the cursor, and turns off mouse, focus and paste reporting.
const reset = "\x1b7\x1b[?1049l\x1b[?25h\x1b[?1000;1002;1003;1004;1006;2004l\x1b[?1l\x1b>\x1b[m"

// Controlling is the terminal that controls this process.
type Controlling struct {
	fd    int
	modes *unix.Termios // as found, if this process was in the foreground
}

// OpenControlling returns nil if this process has no terminal.
func OpenControlling() *Controlling {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	c := &Controlling{fd: fd}
	if c.Foreground() {
		c.modes, _ = unix.IoctlGetTermios(fd, getModes)
	}
	return c
}

// HasControlling reports whether this process has a terminal.
func HasControlling() bool {
	controlling := OpenControlling()
	defer controlling.Close()
	return controlling != nil
}

// Foreground reports whether this process's group has the terminal now.
func (c *Controlling) Foreground() bool { return c != nil && foreground(c.fd) }

// Repair undoes what a program that was killed in raw mode has left behind,
// unless shared reports that the modes may be another program's.
func (c *Controlling) Repair(shared func() bool) {
	if !c.Foreground() || c.modes == nil {
		return
	}
	now, err := unix.IoctlGetTermios(c.fd, getModes)
	// Raw modes that were there at the start may have been those of a pager that has since quit.
	if err != nil || *now == *c.modes || (cooked(now) && !cooked(c.modes)) || shared() {
		return
	}
	// A terminal that refuses is beyond repair.
	_ = unix.IoctlSetTermios(c.fd, setModes, c.modes)
	if now.Lflag&unix.ICANON == 0 {
		_, _ = unix.Write(c.fd, []byte(reset))
	}
}

// Close lets go of the terminal.
func (c *Controlling) Close() {
	if c != nil {
		unix.Close(c.fd)
	}
}

// foreground reports whether this process may read and set a terminal without
// being stopped. Job control applies only to the one that controls it.
func foreground(fd int) bool {
	owner, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	group, _ := unix.Getpgid(0)
	return err != nil || int32(owner) == int32(group)
}

func inForeground(file *os.File) (ok bool) {
	_ = descriptor.Control(file, func(fd int) error { ok = foreground(fd); return nil })
	return ok
}

// Controls reports whether file is this process's controlling terminal.
func Controls(file *os.File) bool {
	return descriptor.Control(file, func(fd int) error {
		_, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
		return err
	}) == nil
}

// Is reports whether file is a terminal.
func Is(file *os.File) bool {
	_, err := modesOf(file)
	return err == nil
}

func modesOf(file *os.File) (modes *unix.Termios, err error) {
	err = descriptor.Control(file, func(fd int) error {
		modes, err = unix.IoctlGetTermios(fd, getModes)
		return err
	})
	return modes, err
}

func apply(file *os.File, modes *unix.Termios) error {
	return descriptor.Control(file, func(fd int) error { return unix.IoctlSetTermios(fd, setModes, modes) })
}
