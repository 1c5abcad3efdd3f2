//go:build unix

package contain

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/terminal"
	"github.com/contain/contain/report"
)

// planLineage settles the leader's process group and session. Unless the caller
// has a wish, it shares the host's group if that has a terminal, so that prompts
// and job control just work, and otherwise leads one, so that its "kill 0" stays
// among its own.
func (r *run) planLineage() error {
	r.terminal = terminal.OpenControlling()
	r.cleanups = append(r.cleanups, r.terminal.Close)

	sys, from := r.start.Sys, &r.start.Inheritance
	switch {
	case sys.Foreground: // Ctty is then a descriptor of the host's
		fd, err := unix.FcntlInt(uintptr(sys.Ctty), unix.F_DUPFD_CLOEXEC, 3)
		if err != nil {
			return fmt.Errorf("SysProcAttr.Ctty: %w", err)
		}
		from.Terminal, _ = r.lend(os.NewFile(uintptr(fd), "terminal"), nil)
	case sys.Setsid || sys.Setpgid:
	case r.terminal == nil || r.needsOwnGroup():
		sys.Setpgid, sys.Pgid = true, 0
	default:
		// With no number for the group, the leader inherits it: see supervisor.Spawn.
		group, _ := unix.Getpgid(0)
		session, _ := unix.Getsid(0)
		sys.Setpgid, sys.Pgid = group != 0, group
		from.SharedGroup, from.LeaveSession = true, group != 0 && group == session
		from.Mirror = r.cmd.Wrapper
	}
	return nil
}

// needsOwnGroup reports whether a process group is what holds the workload
// together. Only a workload that reads the terminal gives that up.
func (r *run) needsOwnGroup() bool {
	in, _ := r.cmd.Stdin.(*os.File)
	return (r.cmd.Backend == report.Pgroup || runtime.GOOS != "linux") && !terminal.Is(in)
}

// leaveHostGroup notes that the leader is to have a session of its own after all.
func (r *run) leaveHostGroup() {
	from := &r.start.Inheritance
	from.SharedGroup, from.LeaveSession, from.Mirror = false, false, false
}
