//go:build unix

package terminal

import (
	"cmp"
	"errors"
	"os"
	"os/signal"
	"sync"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/relay"
)

// A PTY is a workload's terminal, joined to the host's if it has one.
type PTY struct {
	Master *os.File // for the relay of its output, which closes it
	Slave  *os.File

	keyboard, screen *os.File // the host's terminal as input and as output; either may be nil
	signals          chan os.Signal
	closed           chan struct{}

	mu       sync.Mutex
	saved    *unix.Termios // the keyboard's modes, once it has been made raw
	attached chan struct{} // closed at that moment
}

// OpenPTY returns a terminal that stands in for the host's in and out. Either
// may be nil, or no terminal.
func OpenPTY(in, out *os.File) (_ *PTY, err error) {
	p := &PTY{closed: make(chan struct{}), attached: make(chan struct{})}
	if p.Master, p.Slave, err = pty.Open(); err != nil {
		return nil, err
	}
	var failures [4]error
	p.Master, failures[0] = relay.Pollable(p.Master)
	if Is(in) {
		p.keyboard, failures[1] = relay.Duplicate(in)
	}
	if Is(out) {
		p.screen, failures[2] = relay.Duplicate(out)
	}
	failures[3] = p.copyModes()
	if err := errors.Join(failures[:]...); err != nil {
		p.Master.Close()
		p.Close()
		return nil, err
	}
	if p.keyboard != nil || p.screen != nil {
		p.signals = make(chan os.Signal, 2)
		signal.Notify(p.signals, unix.SIGWINCH, unix.SIGCONT)
		go p.follow()
	}
	p.resize()
	p.attach()
	return p, nil
}

func (p *PTY) copyModes() error {
	model := p.Slave
	if p.keyboard != nil && p.inForeground() {
		model = p.keyboard
	}
	modes, err := modesOf(model)
	if err != nil {
		return err
	}
	if p.keyboard == nil { // nobody is typing
		modes.Lflag &^= unix.ECHO
	}
	if p.keyboard == nil || p.screen == nil { // newlines are translated further on, or should not be
		modes.Oflag &^= unix.ONLCR
	}
	return apply(p.Slave, modes)
}

func (p *PTY) inForeground() (ok bool) {
	_ = descriptor.Control(p.keyboard, func(fd int) error { ok = foreground(fd); return nil })
	return ok
}

func (p *PTY) follow() {
	for {
		select {
		case sig := <-p.signals:
			if p.resize(); sig == unix.SIGCONT {
				p.attach()
			}
		case <-p.closed:
			return
		}
	}
}

// resize ignores failure, which leaves the size as it was.
func (p *PTY) resize() {
	size := &unix.Winsize{Row: 24, Col: 80}
	_ = descriptor.Control(cmp.Or(p.screen, p.keyboard), func(fd int) error {
		outer, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ)
		if err == nil && outer.Col > 0 {
			size = outer
		}
		return err
	})
	_ = descriptor.Control(p.Slave, func(fd int) error { return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, size) })
}

// attach makes the keyboard raw, so that the workload's terminal interprets every key.
func (p *PTY) attach() {
	p.mu.Lock()
	defer p.mu.Unlock()
	modes, err := modesOf(p.keyboard)
	if err != nil || !p.inForeground() {
		return
	}
	if p.saved == nil {
		p.saved = new(*modes)
		close(p.attached)
	}
	modes.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	modes.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	modes.Cc[unix.VMIN], modes.Cc[unix.VTIME] = 1, 0
	if p.screen != nil { // otherwise the screen is still other programs'
		modes.Oflag &^= unix.OPOST
	}
	_ = apply(p.keyboard, modes) // a cooked keyboard still works
}

// Close restores the host's terminal.
func (p *PTY) Close() {
	close(p.closed)
	if p.signals != nil {
		signal.Stop(p.signals)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.saved != nil && p.inForeground() {
		_ = apply(p.keyboard, p.saved) // it may have hung up
	}
	p.Slave.Close()
	p.keyboard.Close()
	p.screen.Close()
}

// Raw reports whether the workload has its terminal in raw mode.
func (p *PTY) Raw() bool {
	modes, err := modesOf(p.Slave)
	return err == nil && modes.Lflag&unix.ICANON == 0
}

// Repair puts the screen right after a full-screen program that was killed.
func (p *PTY) Repair() {
	if p.screen != nil {
		_, _ = p.screen.WriteString(reset) // it may have hung up
	}
}
