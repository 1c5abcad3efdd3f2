package contain

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/windows"

	"github.com/contain/contain/internal/console"
	"github.com/contain/contain/internal/signals"
)

// planLineage settles how the leader is created. It shares the host's console,
// so that prompts and Ctrl-C just work, but not its process group, so that the
// CTRL_BREAK that stops it cannot reach the host.
func (r *run) planLineage() error {
	if err := r.refuseFeatures(); err != nil {
		return err
	}
	r.start.Inheritance.SharedGroup = !console.IgnoresCtrlC()
	return cmp.Or(r.planToken(r.start.Sys.Token), r.planPaths())
}

// planToken sends a copy of the token, whose number means nothing to the supervisor.
func (r *run) planToken(token syscall.Token) error {
	if token == 0 {
		return nil
	}
	var copied windows.Handle
	self := windows.CurrentProcess()
	if err := windows.DuplicateHandle(self, windows.Handle(token), self, &copied, 0, false, windows.DUPLICATE_SAME_ACCESS); err != nil {
		return fmt.Errorf("SysProcAttr.Token: %w", err)
	}
	r.start.Inheritance.Token, _ = r.lend(os.NewFile(uintptr(copied), "token"), nil)
	return nil
}

// refusedAttribute names a setting that needs the leader to be the host's
// own child, or that holds the host's handles or addresses.
func refusedAttribute(sys *syscall.SysProcAttr) string {
	switch {
	case sys.ParentProcess != 0:
		return "ParentProcess"
	case len(sys.AdditionalInheritedHandles) > 0:
		return "AdditionalInheritedHandles"
	case sys.ProcessAttributes != nil:
		return "ProcessAttributes"
	case sys.ThreadAttributes != nil:
		return "ThreadAttributes"
	case sys.CreationFlags&(windows.DEBUG_PROCESS|windows.DEBUG_ONLY_THIS_PROCESS) != 0:
		return "CreationFlags for debugging"
	case sys.CreationFlags&windows.CREATE_BREAKAWAY_FROM_JOB != 0:
		return "CreationFlags with CREATE_BREAKAWAY_FROM_JOB"
	default:
		return ""
	}
}

// refuseFeatures rejects what Windows has no means for.
func (r *run) refuseFeatures() error {
	var what string
	switch policy := r.start.Policy; {
	case len(r.cmd.ExtraFiles) > 0:
		what = "pass on files beyond the standard three"
	case policy.LeaderFirst:
		what = "stop the leader alone"
	case policy.StopSignal != syscall.SIGTERM && policy.StopSignal != syscall.SIGINT && policy.StopSignal != syscall.SIGKILL:
		what = "stop a process with " + signals.Name(policy.StopSignal)
	default:
		return nil
	}
	return fmt.Errorf("there is no way on Windows to %s: %w", what, errors.ErrUnsupported)
}
