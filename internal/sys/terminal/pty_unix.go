//go:build unix

package terminal

import (
	"cmp"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/relay"
)

// A PTY is a workload's terminal, joined to the host's if it has one.
type PTY struct {
	Master *os.File // for the relay of its output, which closes it
	Slave  *os.File

	keyboard *keyboard // the host's terminal as input, or nil
	screen   *os.File  // and as output, or nil
	signals  chan os.Signal
	closed   chan struct{}
}

// Options say how a [PTY] is joined to the host.
type Options struct {
	// Multiplexer, if not empty, is the ptmx of a sandbox, in which to make the terminal.
	Multiplexer string
	// In and Out are the host's streams. Either may be nil, or no terminal.
	In, Out *os.File
	// Alone says that both the standard input and output are the terminal, as they are not in a pipeline.
	Alone bool
	// PassesSignals says that the host calls [PTY.Interrupt] for the keys that
	// its own terminal turns into signals.
	PassesSignals bool
	// Polls reports whether the workload may be waiting for input without reading.
	Polls func() bool
}

// OpenPTY returns a terminal that stands in for the host's.
func OpenPTY(options Options) (_ *PTY, err error) {
	p := &PTY{closed: make(chan struct{})}
	if p.Master, p.Slave, err = openPair(options.Multiplexer); err != nil {
		return nil, err
	}
	var failures [4]error
	p.Master, failures[0] = relay.Pollable(p.Master)
	if Is(options.Out) {
		p.screen, failures[1] = relay.Duplicate(options.Out)
	}
	failures[2] = p.copyModes(options.In, options.Alone)
	if Is(options.In) {
		p.keyboard, failures[3] = openKeyboard(p, options)
	}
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
	p.keyboard.adjust()
	if p.keyboard != nil && p.screen != nil && !options.Alone {
		go p.keyboard.watchModes()
	}
	return p, nil
}

// copyModes starts from the host's modes, unless they may be a neighbour's: the
// shell's own while this job is in the background, or those of a pager.
func (p *PTY) copyModes(in *os.File, alone bool) error {
	modes, err := modesOf(in)
	typed := err == nil
	if !typed || !inForeground(in) || (!alone && !cooked(modes)) {
		if modes, err = modesOf(p.Slave); err != nil {
			return err
		}
	}
	if !typed {
		modes.Lflag &^= unix.ECHO
	}
	if p.screen == nil { // a file or a pipe gets newlines as they were written
		modes.Oflag &^= unix.ONLCR
	}
	return apply(p.Slave, modes)
}

func (p *PTY) follow() {
	for {
		select {
		case sig := <-p.signals:
			p.resize()
			if sig == unix.SIGCONT {
				p.keyboard.continued()
			}
		case <-p.closed:
			return
		}
	}
}

// resize ignores failure, which leaves the size as it was.
func (p *PTY) resize() {
	size, outer := &unix.Winsize{Row: 24, Col: 80}, p.screen
	if p.keyboard != nil {
		outer = cmp.Or(outer, p.keyboard.file)
	}
	_ = descriptor.Control(outer, func(fd int) error {
		found, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ)
		if err == nil && found.Col > 0 {
			size = found
		}
		return err
	})
	_ = descriptor.Control(p.Slave, func(fd int) error { return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, size) })
}

// Started tells of the workload's leader.
func (p *PTY) Started(leader int) {
	if p != nil && p.keyboard != nil {
		p.keyboard.mu.Lock()
		defer p.keyboard.mu.Unlock()
		p.keyboard.leader = leader
	}
}

// Typed reports whether p is there, and gets its keys from this process's controlling terminal.
func (p *PTY) Typed() bool { return p != nil && p.keyboard != nil && p.keyboard.controls }

// Foreground reports whether, besides, a key can have just sent this process a signal.
func (p *PTY) Foreground() bool { return p.Typed() && inForeground(p.keyboard.file) }

// Interrupt sends SIGINT, SIGQUIT or SIGTSTP to the workload's foreground group, as a key would.
func (p *PTY) Interrupt(sig syscall.Signal) {
	_ = descriptor.Control(p.Master, func(fd int) error { return unix.IoctlSetInt(fd, unix.TIOCSIG, int(sig)) }) // it may have ended
}

// Lend gives the host's terminal its modes back while the host stops. had says
// that the workload had the keyboard, so that a key cannot have reached the rest of the job.
func (p *PTY) Lend() (had bool) { return p != nil && p.keyboard.lend(true) }

// Reclaim undoes Lend.
func (p *PTY) Reclaim() {
	if p != nil {
		p.keyboard.lend(false)
	}
}

// Close restores the host's terminal.
func (p *PTY) Close() {
	close(p.closed)
	if p.signals != nil {
		signal.Stop(p.signals)
	}
	p.keyboard.close()
	p.Slave.Close()
	p.screen.Close()
}

// Raw reports whether the workload has its terminal in raw mode.
func (p *PTY) Raw() bool {
	modes, err := modesOf(p.Slave)
	return err == nil && modes.Lflag&unix.ICANON == 0
}

// Repair puts the screen right after a full-screen program that was killed.
func (p *PTY) Repair() {
	if p.screen != nil && inForeground(p.screen) {
		_, _ = p.screen.WriteString(reset) // it may have hung up
	}
}

// unread reports whether the workload has input that it could read now.
func (p *PTY) unread() (found bool) {
	_ = descriptor.Control(p.Slave, func(fd int) error {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		found = err != nil || n > 0
		return nil
	})
	return found
}
