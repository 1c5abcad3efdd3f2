package host

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sys/glob"
)

// planService puts a helper in the command's place. That runs the command as a workload of
// its own, again and again, so that all else about the outer one lasts through the restarts.
func planService(c config.Config) (_ config.Config, err error) {
	const margin = 2 * time.Second // for the helper to end a run that has used up its grace
	if c.Service == nil {
		return c, nil
	}
	if err := checkWatched(c.Service); err != nil {
		return c, err
	}
	forRuntime := config.Variables{Unset: []string{"GODEBUG", "GOGC", "GOMEMLIMIT", "GOTRACEBACK"}}
	run := config.ServiceRun{Restart: c.Service.Restart, Patterns: len(c.Service.Watch), Ending: c.Ending, Memory: config.MemoryLimit(c.Resources)}
	for _, entry := range c.Env {
		if name, _, _ := strings.Cut(entry, "="); forRuntime.Unsets(name) {
			run.Runtime = append(run.Runtime, entry)
		}
	}
	run.Ending.BeforeStop = 0
	text, _ := json.Marshal(run) // plain data
	leader, err := serviceLeader(&c)
	if err != nil {
		return c, err
	}
	c.Args = slices.Concat([]string{config.ServiceRole, string(text)}, c.Service.Watch, []string{c.Path}, c.Args)
	c.Path, c.Env = leader, forRuntime.Apply(c.Env)
	c.Ending.StopSignal, c.Ending.StopTarget, c.Ending.Leftovers = syscall.SIGTERM, config.StopLeader, config.Kill
	if c.Ending.Grace > 0 {
		c.Ending.Grace += margin
	}
	if c.Sandbox != nil {
		c.Sandbox = new(*c.Sandbox)
		c.Sandbox.Read = append(slices.Clip(c.Sandbox.Read), c.Path)
	}
	return c, nil
}

// serviceLeader returns the supervisor's executable, which is that helper too.
func serviceLeader(c *config.Config) (string, error) {
	if c.Supervisor != "" {
		return c.Supervisor, nil
	}
	return os.Executable()
}

// checkWatched refuses a pattern that begins in a directory that does not exist. The service may be nil.
func checkWatched(s *config.Service) error {
	if s == nil {
		return nil
	}
	for _, pattern := range s.Watch {
		if fixed, rest := glob.Split(pattern); rest != "" {
			if _, err := os.Stat(fixed); err != nil {
				return fmt.Errorf("%s: %w", config.Name("Service.Watch"), err)
			}
		}
	}
	return nil
}
