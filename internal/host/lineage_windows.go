package host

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

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sys/console"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/wire"
)

// plan has the leader share the host's console, so that prompts and Ctrl-C just
// work, but not its process group, so that the CTRL_BREAK that stops it cannot reach the host.
func plan(c *config.Config, spec lineage) (from wire.Inheritance, err error) {
	if err := cmp.Or(refuseFeatures(c), planPaths(c)); err != nil {
		return from, err
	}
	if spec.Detach { // a hidden console of its own outlives the caller's
		c.Sys.CreationFlags |= windows.CREATE_NO_WINDOW
	}
	from.SharedGroup = !console.IgnoresCtrlC()
	from.Token, err = copyToken(c.Sys.Token)
	return from, err
}

// poolable reports whether a supervisor started earlier can serve.
func poolable() bool { return true }

// openWorkDir returns no file: planPaths has put the directory into the request.
func openWorkDir() (*os.File, error) { return nil, nil } //nolint:nilnil // a nil file is left out of the request

// planPaths makes the directory and the program absolute, since the supervisor
// stands elsewhere, and finds the program's extension as os/exec does.
func planPaths(s *config.Config) (err error) {
	if s.Dir, err = filepath.Abs(s.Dir); err != nil {
		return err
	}
	given := s.Path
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
		return &exec.Error{Name: given, Err: errors.Unwrap(err)}
	}
	return nil
}

// copyToken returns a copy to send, since the token's number means nothing to the supervisor.
func copyToken(token syscall.Token) (file *os.File, err error) {
	if token == 0 {
		return file, nil
	}
	var copied windows.Handle
	self := windows.CurrentProcess()
	if err := windows.DuplicateHandle(self, windows.Handle(token), self, &copied, 0, false, windows.DUPLICATE_SAME_ACCESS); err != nil {
		return nil, fmt.Errorf("SysProcAttr.Token: %w", err)
	}
	return os.NewFile(uintptr(copied), "token"), nil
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
func refuseFeatures(c *config.Config) error {
	var what string
	switch policy := c.Ending; {
	case len(c.ExtraFiles) > 0:
		what = "pass on files beyond the standard three"
	case policy.StopTarget == config.StopLeader:
		what = "stop the leader alone"
	case policy.StopSignal != syscall.SIGTERM && policy.StopSignal != syscall.SIGINT && policy.StopSignal != syscall.SIGKILL:
		what = "stop a process with " + signals.Name(policy.StopSignal)
	default:
		return nil
	}
	return fmt.Errorf("there is no way on Windows to %s: %w", what, errors.ErrUnsupported)
}
