package manager

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/godbus/dbus/v5"
)

// Delegated asks the caller's manager whether group is the cgroup of one of its
// services with Delegate= set. Before version 251 there may be no other sign of that.
func Delegated(ctx context.Context, group string) (bool, error) {
	const systemd = "org.freedesktop.systemd1"
	bus, err := Dial(ctx, Socket(), func() {})
	if err != nil {
		return false, err
	}
	defer bus.Close()
	var (
		name      = strings.TrimPrefix(path.Base(group), "_") // which escapes a name such as cpu.service
		unit      dbus.ObjectPath
		location  string
		delegated bool
	)
	property := func(name string) *dbus.Call {
		return bus.Object(systemd, unit).CallWithContext(ctx, "org.freedesktop.DBus.Properties.Get", 0, systemd+".Service", name)
	}
	err = bus.Object(systemd, "/org/freedesktop/systemd1").CallWithContext(ctx, systemd+".Manager.GetUnit", 0, name).Store(&unit)
	if err == nil {
		err = property("ControlGroup").Store(&location)
	}
	if err == nil {
		err = property("Delegate").Store(&delegated)
	}
	if err != nil {
		return false, fmt.Errorf("ask systemd about %s: %w", name, err)
	}
	return delegated && location != "" && strings.HasSuffix(group, location), nil
}
