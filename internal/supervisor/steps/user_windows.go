package steps

import (
	"syscall"

	"github.com/contain/contain/internal/wire"
)

// Windows has no jobs.

func (*Job) user() *wire.Credential           { return nil }
func (*step) settleUser(*syscall.SysProcAttr) {}
