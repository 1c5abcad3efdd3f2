//go:build unix

package contain

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/contain/contain/internal/relay"
	"github.com/contain/contain/internal/terminal"
)

// planTerminal gives the workload a terminal of its own, if it is to have one,
// and puts that into those of the three standard files that it serves.
func (r *run) planTerminal(files []*os.File) (err error) {
	c, s := r.cmd, &r.streams
	if !c.PTY && c.Sandbox == nil { // a sandbox must not be given the host's
		return nil
	}
	in, _ := c.Stdin.(*os.File)
	out, _ := c.Stdout.(*os.File)
	errOut, _ := c.Stderr.(*os.File)
	serves := []bool{c.PTY || terminal.Is(in), c.PTY || terminal.Is(out), c.PTY || terminal.Is(errOut)}
	first := slices.Index(serves, true)
	if first < 0 {
		return nil
	}
	keyboard, screen := c.Stdin, c.Stdout
	if !serves[0] {
		keyboard, in = nil, nil
	}
	if !serves[1] { // an echo goes where the key came from
		out = in
		if serves[2] {
			out = errOut
		}
		screen = out
	}

	sys := r.start.Sys
	if own := c.SysProcAttr; own != nil && (own.Setpgid || own.Foreground || own.Setctty || own.Noctty) {
		return errors.New("a terminal of its own leaves no room for Setpgid, Foreground, Setctty or Noctty in SysProcAttr")
	}
	sys.Setsid, sys.Setctty, sys.Ctty, sys.Setpgid, sys.Pgid = true, true, first, false, 0
	r.leaveHostGroup()

	if s.pty, err = terminal.OpenPTY(in, out); err != nil {
		return fmt.Errorf("open a terminal: %w", err)
	}
	r.cleanups = append(r.cleanups, s.pty.Close)
	for i, served := range serves {
		if served {
			files[i] = s.pty.Slave
		}
	}
	keys, err := s.pty.Keys(keyboard)
	if err != nil {
		s.pty.Master.Close()
		return err
	}
	r.cleanups = append(r.cleanups, func() { keys.Close() })
	r.whenStarted = append(r.whenStarted, func() { s.input = relay.Feed(keys, keys) })
	return s.add(screen, s.pty.Master)
}
