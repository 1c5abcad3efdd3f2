//go:build unix && !linux

package named

import (
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/proc"
)

// killBeneath has nothing to add where pgroup is the only back end.
func killBeneath(proc.ID, registry.Entry, registry.Record) {}

// stopBySignal reports false, since it cannot be told here whether a supervisor would obey.
func stopBySignal(registry.Entry) bool { return false }
