package host

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/wire"
)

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
