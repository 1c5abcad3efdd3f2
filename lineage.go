package contain

import (
	"errors"
	"fmt"
	"syscall"
)

// planAttributes gives the leader a copy of the SysProcAttr, which may then be changed.
func (r *run) planAttributes() error {
	r.start.Sys = &syscall.SysProcAttr{}
	if r.cmd.SysProcAttr != nil {
		*r.start.Sys = *r.cmd.SysProcAttr
	}
	if name := refusedAttribute(r.start.Sys); name != "" {
		return fmt.Errorf("SysProcAttr.%s cannot hold under a supervisor: %w", name, errors.ErrUnsupported)
	}
	return nil
}
