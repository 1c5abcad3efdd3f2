//go:build unix

package contain

import "errors"

func (r *run) leaveHostSession() error {
	if own := r.cmd.SysProcAttr; own != nil && (own.Foreground || own.Pgid != 0) {
		return errors.New("a detached workload cannot be in the foreground or join a process group")
	}
	sys := r.start.Sys
	sys.Setsid, sys.Setpgid, sys.Pgid = true, false, 0
	r.leaveHostGroup()
	return nil
}
