//go:build unix

package host

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/terminal"
	"github.com/contain/contain/internal/wire"
)

// plan settles the leader's process group and session. Unless there is a reason
// against it, it shares the host's group if that has a terminal, so that prompts
// and job control just work, and otherwise leads one, so that its "kill 0" stays
// among its own.
func plan(c *config.Config, spec lineage) (from wire.Inheritance, err error) {
	sys := c.Sys
	switch {
	case c.Sandbox != nil && (sys.Pgid != 0 || sys.Foreground || sys.Setctty):
		return from, errors.New("a sandbox has a session of its own, which leaves no room for Pgid, Foreground or Setctty in SysProcAttr")
	case spec.Detach && (sys.Foreground || sys.Pgid != 0):
		return from, errors.New("a detached workload cannot be in the foreground or join a process group")
	case spec.Terminal >= 0 && (sys.Setpgid || sys.Foreground || sys.Setctty || sys.Noctty):
		return from, errors.New("a terminal of its own leaves no room for Setpgid, Foreground, Setctty or Noctty in SysProcAttr")
	case spec.Terminal >= 0:
		sys.Setsid, sys.Setctty, sys.Ctty, sys.Pgid = true, true, spec.Terminal, 0
		from.HoldTerminal, from.Mirror = true, c.Wrapper && !spec.Detach
	case spec.Detach || c.Sandbox != nil:
		sys.Setsid, sys.Setpgid = true, false
	case sys.Foreground: // Ctty is then a descriptor of the host's
		from.Terminal, err = descriptor.Copy(sys.Ctty, "SysProcAttr.Ctty")
	case sys.Setsid || sys.Setpgid:
	case !terminal.HasControlling() || (spec.OwnGroup && !terminal.Is(spec.Stdin)): // only one that reads the terminal gives its group up
		sys.Setpgid, sys.Pgid = true, 0
	default:
		// With no number for the group, the leader inherits it: see headstart.Start.
		group, _ := unix.Getpgid(0)
		session, _ := unix.Getsid(0)
		sys.Setpgid, sys.Pgid = group != 0, group
		from.SharedGroup, from.Mirror = true, c.Wrapper
		// A supervisor that has left the session could serve no other workload.
		from.LeaveSession = group != 0 && group == session && !spec.Pooled
	}
	return from, err
}

// poolable reports whether a supervisor started earlier can put a leader into the host's group.
func poolable() bool {
	group, _ := unix.Getpgid(0)
	return group != 0
}

// openWorkDir opens the current directory, even if it has been renamed or removed.
func openWorkDir() (*os.File, error) {
	fd, err := unix.Open(".", searchOnly|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: ".", Err: err}
	}
	return os.NewFile(uintptr(fd), "."), nil
}
