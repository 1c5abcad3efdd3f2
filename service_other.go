//go:build !linux

package contain

// planService has nothing to do where there is no systemd.
func (r *run) planService() error { return nil }
