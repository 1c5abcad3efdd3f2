//go:build unix && !linux

package named

import (
	"github.com/contain/contain/internal/proc"
	"github.com/contain/contain/internal/registry"
)

// killBeneath has nothing to add where pgroup is the only back end.
func killBeneath(proc.ID, registry.Entry, registry.Record) {}
