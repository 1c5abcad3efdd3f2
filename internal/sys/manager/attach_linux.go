package manager

import (
	"context"
	"fmt"
)

// Attach has the caller's manager move a process of the same user into the cgroup
// at the absolute path subgroup within a delegated unit. Unlike the user, it can
// have one taken from a cgroup that is root's, as a login session's is.
func Attach(ctx context.Context, unit, subgroup string, pid int) error {
	bus, err := Dial(ctx, Socket(), func() {})
	if err != nil {
		return err
	}
	defer bus.Close()
	call := bus.Object("org.freedesktop.systemd1", "/org/freedesktop/systemd1").
		CallWithContext(ctx, "org.freedesktop.systemd1.Manager.AttachProcessesToUnit", 0, unit, subgroup, []uint32{uint32(pid)})
	if call.Err != nil {
		return fmt.Errorf("systemd would not move process %d: %w", pid, call.Err)
	}
	return nil
}
