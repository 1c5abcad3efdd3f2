// Package signals names signals. Windows has none, but Go spells console events
// and the killing of a process with these.
package signals

import (
	"strconv"
	"syscall"
)

// Last is the highest signal number.
const Last = 15

var names = [Last + 1]string{
	syscall.SIGHUP: "SIGHUP", syscall.SIGINT: "SIGINT", syscall.SIGQUIT: "SIGQUIT",
	syscall.SIGKILL: "SIGKILL", syscall.SIGTERM: "SIGTERM",
}

// Name returns a name such as "SIGTERM", or "SIG34" for a signal that has none.
func Name(sig syscall.Signal) string {
	if sig > 0 && sig <= Last && names[sig] != "" {
		return names[sig]
	}
	return "SIG" + strconv.Itoa(int(sig))
}

// Number is the inverse of [Name] for signals with names, and otherwise 0.
func Number(name string) syscall.Signal {
	for sig, known := range names {
		if known == name {
			return syscall.Signal(sig)
		}
	}
	return 0
}

// Raise does nothing: no process dies of a signal here.
func Raise(syscall.Signal) {}
