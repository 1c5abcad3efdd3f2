package contain

import (
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/notify"
	"github.com/contain/contain/report"
)

// planService hands a wrapper's standing with systemd on to its leader. The
// manager addresses the wrapper's PID, and listens to no other.
func (r *run) planService() error {
	if !r.cmd.Wrapper {
		return nil
	}
	self := strconv.Itoa(os.Getpid())
	if slices.Contains(r.start.Env, "LISTEN_PID="+self) {
		r.unsetenv("LISTEN_PID")
		r.unsetenv("LISTEN_PIDFDID")
		r.start.Service.ListenPID = true
	}
	if slices.Contains(r.start.Env, "WATCHDOG_PID="+self) {
		r.unsetenv("WATCHDOG_PID") // which leaves the watchdog to whoever reads the environment
		r.passOnAbort()
	}
	return r.relayNotifications()
}

// passOnAbort makes the watchdog's signal a stop request, so that the core dump is the server's.
func (r *run) passOnAbort() {
	aborted := make(chan os.Signal, 1)
	signal.Notify(aborted, unix.SIGABRT)
	r.whenStarted = append(r.whenStarted, func() {
		go func() {
			<-aborted
			_ = r.stop(lease.Stop{Reason: report.Canceled, Signal: unix.SIGABRT}) // it may have just ended
		}()
	})
}

func (r *run) relayNotifications() error {
	const variable = "NOTIFY_SOCKET"
	manager := os.Getenv(variable)
	isUnix := strings.HasPrefix(manager, "/") || strings.HasPrefix(manager, "@")
	if !isUnix || !slices.Contains(r.start.Env, variable+"="+manager) {
		return nil
	}
	relay, err := notify.Start(manager, r.supervisor.PID)
	if err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, relay.Close)
	r.setenv(variable, relay.Address())
	return nil
}
