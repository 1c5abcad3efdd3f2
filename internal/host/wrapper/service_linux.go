package wrapper

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/contain/contain/internal/host/wrapper/notify"
)

// Serve notes the supervisor, and hands the wrapper's standing with systemd on to
// its leader. The manager addresses the wrapper's PID, and listens to no other.
func (w *Wrapper) Serve(supervisor int, sandboxed bool) error {
	w.supervisor = supervisor
	start, self := w.start, strconv.Itoa(os.Getpid())
	if slices.Contains(start.Env, "LISTEN_PID="+self) {
		if sandboxed {
			return errors.New("a sandbox is given no inherited descriptors, and so cannot be socket-activated")
		}
		start.Unsetenv("LISTEN_PID")
		start.Unsetenv("LISTEN_PIDFDID")
		start.Service.ListenPID = true
	}
	if slices.Contains(start.Env, "WATCHDOG_PID="+self) {
		start.Unsetenv("WATCHDOG_PID") // which leaves the watchdog to whoever reads the environment
	}
	const variable = "NOTIFY_SOCKET"
	manager := os.Getenv(variable)
	isUnix := strings.HasPrefix(manager, "/") || strings.HasPrefix(manager, "@")
	if !isUnix || !slices.Contains(start.Env, variable+"="+manager) {
		return nil
	}
	relay, err := notify.Start(manager, supervisor)
	if err != nil {
		return err
	}
	w.service = relay
	start.Setenv(variable, relay.Address())
	return nil
}
