package host

import (
	"errors"
	"fmt"
	"os"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/wire"
)

// A lineage is what decides a leader's process group and session, besides its SysProcAttr.
type lineage struct {
	OwnGroup bool // a process group is what holds the workload together
	Detach   bool
	Pooled   bool
	Stdin    *os.File
	Terminal int // the standard stream that is a terminal of its own, or -1
}

// planInheritance returns c as the supervisor is to have it, and what the leader inherits. The files in that are the caller's to close.
func planInheritance(c config.Config, spec lineage) (config.Config, wire.Inheritance, error) {
	if name := refusedAttribute(c.Sys); name != "" {
		return c, wire.Inheritance{}, fmt.Errorf("SysProcAttr.%s cannot hold under a supervisor: %w", name, errors.ErrUnsupported)
	}
	c.Sys = new(*c.Sys)
	from, err := plan(&c, spec)
	return c, from, err
}
