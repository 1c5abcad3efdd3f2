//go:build unix

package goplugin

import "syscall"

// inOwnGroup keeps a plugin's children clear of the terminal's signals, which
// are the host's to act on.
func inOwnGroup(asked *syscall.SysProcAttr) *syscall.SysProcAttr {
	var sys syscall.SysProcAttr
	if asked != nil {
		sys = *asked
	}
	if !sys.Setsid && !sys.Setpgid && !sys.Foreground {
		sys.Setpgid, sys.Pgid = true, 0
	}
	return &sys
}
