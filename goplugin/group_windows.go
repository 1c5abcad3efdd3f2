package goplugin

import "syscall"

// inOwnGroup keeps a plugin's children clear of the console's Ctrl-C, which is
// the host's to act on.
func inOwnGroup(asked *syscall.SysProcAttr) *syscall.SysProcAttr {
	var sys syscall.SysProcAttr
	if asked != nil {
		sys = *asked
	}
	sys.CreationFlags |= syscall.CREATE_NEW_PROCESS_GROUP
	return &sys
}
