//go:build !linux

package guard

import (
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// Check finds nothing on a system that has no sandbox.
func Check(isolation wire.Isolation) *report.Sandbox { return isolation.Protections }
