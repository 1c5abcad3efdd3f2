package contain

import "golang.org/x/sys/windows"

// leaveHostSession keeps the caller's Ctrl-C from the workload.
func (r *run) leaveHostSession() error {
	r.start.Sys.CreationFlags |= windows.CREATE_NEW_PROCESS_GROUP
	return nil
}
