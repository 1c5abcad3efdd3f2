//go:build !linux

package account

import "syscall"

// As calls f, since a thread here has no user of its own.
func As(_ *syscall.SysProcAttr, f func() error) error { return f() }

// CheckEnter leaves it to the launch to find out whether a user can enter a directory.
func CheckEnter(*syscall.SysProcAttr, string) error { return nil }
