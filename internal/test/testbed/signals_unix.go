//go:build unix

package testbed

import (
	"os"
	"os/signal"
	"syscall"
)

// resetIgnoredSignals keeps tests that were started by nohup, or in the background,
// from passing ignored signals on to their children.
func resetIgnoredSignals() {
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}
