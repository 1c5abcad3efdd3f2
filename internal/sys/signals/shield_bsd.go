//go:build unix && !linux

package signals

import (
	"os"
	"os/signal"
	"syscall"
)

// Shield makes signals harmless to this process, and changes nothing for the
// processes that it starts, as ignoring them would. After lift, os/signal can
// catch that signal again.
func Shield(sigs ...syscall.Signal) (lift func(syscall.Signal)) {
	dropped := make(chan os.Signal, 1)
	for _, sig := range sigs {
		if !signal.Ignored(sig) {
			signal.Notify(dropped, sig)
		}
	}
	return func(syscall.Signal) {}
}
