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
	spec := s.config.Streams
	if !s.config.PTY && !s.needs.Private {
		return nil
	}
	in, _ := spec.Stdin.(*os.File)
	out, _ := spec.Stdout.(*os.File)
	errOut, _ := spec.Stderr.(*os.File)
	serves := []bool{s.config.PTY || terminal.Is(in), s.config.PTY || terminal.Is(out), s.config.PTY || terminal.Is(errOut)}
	if s.Terminal = slices.Index(serves, true); s.Terminal < 0 {
		return nil
	}
	keyboard, screen, alone := spec.Stdin, spec.Stdout, terminal.Is(in) && terminal.Is(out)
	if !serves[1] { // an echo goes where the key came from
		out = in
		if serves[2] {
			out = errOut
		}
		screen = out
	}
	// A pager, at the end of a pipeline, reads its keys from /dev/tty. A command whose
	// output is collected gets none, since those would be meant for its caller.
	if !serves[0] && serves[1] && s.needs.Wrapper && isPipe(in) && terminal.Controls(out) {
		keyboard, in = out, out
	} else if !serves[0] {
		keyboard, in = nil, nil
	}
	options := terminal.Options{Multiplexer: s.needs.Multiplexer, In: in, Out: out, Alone: alone, PassesSignals: s.needs.Wrapper, Polls: s.polls}
	if s.pty, err = terminal.OpenPTY(options); err != nil {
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
	s.outputs[0].to = s.pty.Display(s.outputs[0].to)
	keys, err := s.pty.Keys(keyboard, s.config.KeepInputOpen || s.config.Detach) // which can be attached to
	s.feedFrom, s.feedTo = keys, keys
	return err
}

func isPipe(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0
}
