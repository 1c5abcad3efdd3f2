package contain

import "golang.org/x/sys/windows"

// leaveHostSession gives the workload a hidden console, so that it outlives the caller's.
func (r *run) leaveHostSession() error {
	r.start.Sys.CreationFlags |= windows.CREATE_NO_WINDOW
	return nil
}
