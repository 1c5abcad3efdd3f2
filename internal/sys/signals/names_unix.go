//go:build unix

// Package signals names signals, and lets a process suffer one as if the Go
// runtime were not there.
package signals

import (
	"cmp"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Name returns a name such as "SIGTERM", or "SIG34" for a signal that has none.
func Name(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return name
	}
	return "SIG" + strconv.Itoa(int(sig))
}

// Number is the inverse of [Name] for signals with names, and also knows such
// as "SIGRTMIN+3". Otherwise it is 0.
func Number(name string) syscall.Signal { return cmp.Or(unix.SignalNum(name), realTime(name)) }
