package config

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/contain/contain/internal/sys/glob"
)

// A Service starts a workload's command again. The API's Service converts to it.
type Service struct {
	Restart RestartPolicy
	Watch   []string // patterns
}

// A RestartPolicy says after which exits.
type RestartPolicy int

// The policies.
const (
	RestartNever RestartPolicy = iota
	RestartOnFailure
	RestartAlways
)

// ServiceRole is argv[0] of the helper that leads a service. Its arguments are a
// [ServiceRun] as JSON, the patterns to watch, the command's path, and the command's arguments.
const ServiceRole = "contain-service"

// OutOfMemory names the signal that tells the leader of a service that its command has reached the limit on memory.
const OutOfMemory = "SIGVTALRM"

// A ServiceRun is how the leader of a service runs the command each time.
type ServiceRun struct {
	Restart  RestartPolicy
	Patterns int // how many of them follow
	Ending   Ending
	Memory   uint64   // the limit that the leader shares with the command, or 0
	Runtime  []string // the variables that are for the command's Go runtime, and not the leader's
}

func (c *Config) checkService() error {
	s := c.Service
	switch what := Name("Service.Restart") + " and " + Name("Service.Watch"); {
	case s == nil:
		return nil
	case runtime.GOOS == "windows":
		return fmt.Errorf("%s: %w", what, errors.ErrUnsupported)
	case s.Restart < RestartNever || s.Restart > RestartAlways:
		return fmt.Errorf("%s is no policy", Name("Service.Restart"))
	case c.Commandless() || (c.Name == "" && c.Job == nil):
		return fmt.Errorf("%s are for a named workload that has a command", what)
	case c.SHA256 != nil || len(c.ExtraFiles) > 0:
		return fmt.Errorf("%s cannot be combined with a checksum or with further descriptors", what)
	case len(s.Watch) > 0 && c.Sandbox != nil && c.Sandbox.Overlay != "":
		return fmt.Errorf("%s cannot see changes through an overlay", Name("Service.Watch"))
	}
	for _, pattern := range s.Watch {
		if pattern == "" || glob.Check(pattern) != nil {
			return fmt.Errorf("%s %q: want a path, or a pattern such as 'src/**/*.go'", Name("Service.Watch"), pattern)
		}
	}
	return nil
}

// Command returns the arguments that the caller gave, also once they have become those of a service's leader.
func (c *Config) Command() []string {
	if c.Service != nil && len(c.Args) > 3+len(c.Service.Watch) && c.Args[0] == ServiceRole {
		return c.Args[3+len(c.Service.Watch):]
	}
	return c.Args
}
