package contain

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/contain/contain/internal/notify"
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
	}
	return r.relayNotifications()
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
