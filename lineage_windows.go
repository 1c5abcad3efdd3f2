package contain

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/windows"

	"github.com/contain/contain/internal/console"
	"github.com/contain/contain/internal/signals"
)

// planLineage settles how the leader is created. It shares the host's console,
// so that prompts and Ctrl-C just work, but not its process group, so that the
// CTRL_BREAK that stops it cannot reach the host.
func (r *run) planLineage() error {
	sys := &syscall.SysProcAttr{}
	if r.cmd.SysProcAttr != nil {
		*sys = *r.cmd.SysProcAttr
	}
	r.start.Sys = sys
	if err := cmp.Or(refuseAttributes(sys), r.refuseFeatures()); err != nil {
		return err
	}
	r.start.Inheritance.SharedGroup = !console.IgnoresCtrlC()
	return cmp.Or(r.planToken(sys.Token), r.planPaths())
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

// refuseAttributes rejects the settings that need the leader to be the host's
// own child, or that hold the host's handles or addresses.
func refuseAttributes(sys *syscall.SysProcAttr) error {
	var name string
	switch {
	case sys.ParentProcess != 0:
		name = "ParentProcess"
	case len(sys.AdditionalInheritedHandles) > 0:
		name = "AdditionalInheritedHandles"
	case sys.ProcessAttributes != nil:
		name = "ProcessAttributes"
	case sys.ThreadAttributes != nil:
		name = "ThreadAttributes"
	case sys.CreationFlags&(windows.DEBUG_PROCESS|windows.DEBUG_ONLY_THIS_PROCESS) != 0:
		name = "CreationFlags for debugging"
	case sys.CreationFlags&windows.CREATE_BREAKAWAY_FROM_JOB != 0:
		name = "CreationFlags with CREATE_BREAKAWAY_FROM_JOB"
	default:
		return nil
	}
	return fmt.Errorf("SysProcAttr.%s cannot hold under a supervisor: %w", name, errors.ErrUnsupported)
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

// planPaths makes the directory and the program absolute, since the supervisor
// stands elsewhere, and finds the program's extension as os/exec does.
func (r *run) planPaths() (err error) {
	s := &r.start
	if s.Dir, err = filepath.Abs(s.Dir); err != nil {
		return err
	}
	switch volume := filepath.VolumeName(s.Path); {
	case filepath.IsAbs(s.Path):
	case volume == "" && os.IsPathSeparator(s.Path[0]):
		s.Path = filepath.VolumeName(s.Dir) + s.Path
	case volume == "" || strings.EqualFold(volume, filepath.VolumeName(s.Dir)):
		s.Path = filepath.Join(s.Dir, s.Path[len(volume):])
	}
	if s.Path, err = filepath.Abs(s.Path); err != nil {
		return err
	}
	if found, err := exec.LookPath(s.Path); err == nil {
		s.Path = found
	} else if filepath.Ext(s.Path) == "" { // with one, the launch says what is wrong
		return &Error{Name: r.cmd.Path, Err: errors.Unwrap(err)}
	}
	return nil
}

// openWorkDir returns no file: planPaths has put the directory into the request.
func openWorkDir() (*os.File, error) { return nil, nil } //nolint:nilnil // a nil file is left out of the request

// canJoinHostGroup reports whether a supervisor started earlier can serve.
func canJoinHostGroup() bool { return true }

// giveToLeader would have to let another user into the host's own temporary directory.
func giveToLeader(_ string, sys *syscall.SysProcAttr) error {
	if sys.Token != 0 {
		return fmt.Errorf("TempDirEnv cannot be combined with SysProcAttr.Token: %w", errors.ErrUnsupported)
	}
	return nil
}
