//go:build unix

package stdio

import (
	"fmt"
	"os"
	"slices"

	"github.com/contain/contain/internal/sys/terminal"
)

// openTerminal gives the workload a terminal of its own, if it is to have one,
// and puts that into those of the three standard files that it serves.
func (s *Streams) openTerminal() (err error) {
	spec := s.spec
	if !spec.PTY && !s.needs.Private {
		return nil
	}
	in, _ := spec.Stdin.(*os.File)
	out, _ := spec.Stdout.(*os.File)
	errOut, _ := spec.Stderr.(*os.File)
	serves := []bool{spec.PTY || terminal.Is(in), spec.PTY || terminal.Is(out), spec.PTY || terminal.Is(errOut)}
	if s.Terminal = slices.Index(serves, true); s.Terminal < 0 {
		return nil
	}
	keyboard, screen := spec.Stdin, spec.Stdout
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
	if s.pty, err = terminal.OpenPTY(in, out); err != nil {
		return fmt.Errorf("open a terminal: %w", err)
	}
	for i, served := range serves {
		if served {
			s.Files[i] = s.pty.Slave
		}
	}
	if err := s.add(screen, s.pty.Master); err != nil {
		return err
	}
	keys, err := s.pty.Keys(keyboard)
	s.feedFrom, s.feedTo = keys, keys
	return err
}
