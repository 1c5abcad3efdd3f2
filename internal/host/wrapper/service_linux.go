package wrapper

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/contain/contain/internal/config"
)

// Serve notes the supervisor, and hands the wrapper's standing with systemd on to
// its leader. The manager addresses the wrapper's PID, and listens to no other.
// It returns the leader's environment, and whether that needs a LISTEN_PID.
func (w *Wrapper) Serve(supervisor int, env config.Env, sandboxed bool) (_ config.Env, listenPID bool, err error) {
	w.supervisor = supervisor
	self := strconv.Itoa(os.Getpid())
	if listenPID = env.Get("LISTEN_PID") == self; sandboxed && os.Getenv("LISTEN_PID") == self {
		return nil, false, errors.New("a sandbox is given no inherited descriptors, and so cannot be socket-activated")
	} else if listenPID {
		env = env.Without("LISTEN_PID").Without("LISTEN_PIDFDID")
	}
	if env.Get("WATCHDOG_PID") == self {
		env = env.Without("WATCHDOG_PID") // which leaves the watchdog to whoever reads the environment
	}
	const variable = "NOTIFY_SOCKET"
	manager := os.Getenv(variable)
	if isUnix := strings.HasPrefix(manager, "/") || strings.HasPrefix(manager, "@"); !isUnix || env.Get(variable) != manager {
		return env, listenPID, nil
	}
	relay, err := startNotifyRelay(manager, supervisor, w.NotifyPath)
	if err != nil {
		return nil, false, err
	}
	w.service = relay
	return env.With(variable, relay.Address()), listenPID, nil
}
