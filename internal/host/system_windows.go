package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/wire"
)

// startKept starts a supervisor alone, since its job ends with it.
func startKept(_ context.Context, path string, _ bool) (*process, error) {
	return startProcess(path, true)
}

func succeed(context.Context, *os.File, bool) *process { return nil }

// signal kills the supervisor, which may be dead. There is no other signal here.
func (p *process) signal(sig syscall.Signal) { _ = p.Signal(sig) }

func (*Session) findKeeper() (_ *wire.Keeper, done func(), _ error) { return nil, func() {}, nil }

// copyAccess has nothing to copy: a directory here has no group or mode.
func copyAccess(string, fs.FileInfo) error { return nil }

// Windows has no readiness command, adoption or job, and does not ask who owns a stream.

func sameUser(*syscall.SysProcAttr) *syscall.SysProcAttr { return nil }
func namesUser(sys *syscall.SysProcAttr) bool            { return sys.Token != 0 }
func (*run) giveStreams(*config.Config) error            { return nil }

func withJobUser(c *config.Config, _ *wire.Job) (*syscall.SysProcAttr, error) { return c.Sys, nil }

// giveToLeader would have to let another user into the host's own temporary directory.
func giveToLeader(_ string, sys *syscall.SysProcAttr) error {
	if sys.Token != 0 {
		return fmt.Errorf("TempDirEnv cannot be combined with SysProcAttr.Token: %w", errors.ErrUnsupported)
	}
	return nil
}
