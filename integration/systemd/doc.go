// Package systemd tests limits, accounting and life as a service or an init, from
// outside. Tests that need systemd or controllers run in the VM: see vm-guest.
package systemd
