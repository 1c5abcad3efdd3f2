package contain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/host"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/named"
)

// RestartCommand returns a Cmd with the settings and directory of a workload that was detached,
// whether that is running, has ended or has crashed. Its Start checks that the new workload can
// start, stops the old one, and starts the new, which continues the log. The settings may be changed first.
//
// A running workload keeps its environment. That is never stored, so one that has ended gets the
// caller's, changed by its Variables. If it had an Env it gets the caller's values for just those
// names, and the error names one that the caller lacks.
//
// One that was given a descriptor, or adopted a process, cannot be restarted.
func RestartCommand(ctx context.Context, name string) (*Cmd, error) {
	k, err := host.Recall(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("contain: cannot restart %w", err)
	}
	c := commandFor(k)
	if k.User != "" { // whose groups and home may have changed
		if err := c.SetUser(k.User); err != nil {
			return nil, err
		}
	}
	if c.Env = k.Env; k.Env == nil {
		if missing := k.Variables.Missing(); len(missing) > 0 {
			return nil, fmt.Errorf("contain: cannot restart %s: it was started with the caller's %s, which this caller does not have",
				name, printable.Escape(strings.Join(missing, ", ")))
		}
		c.Variables = Variables(k.Variables)
		c.Env, err = c.environ()
	} else if len(k.Variables.Files) > 0 { // which may have been edited
		typed := slices.DeleteFunc(slices.Clone(k.Variables.Set), func(entry string) bool { return !strings.Contains(entry, "=") })
		c.Env, err = Variables{Files: k.Variables.Files, Verbatim: k.Variables.Verbatim, Set: typed}.apply(c.Env)
	}
	if c.Variables = (Variables{}); err != nil {
		return nil, err
	}
	c.restart = &restart{from: k.From, env: slices.Clone(c.Env), variables: k.Variables}
	c.ctx, c.Cancel = ctx, func() error { return c.Process.Stop() }
	return c, nil
}

// A restart is what a Cmd from [RestartCommand] has beyond its fields.
type restart struct {
	from      string           // the directory of the first caller
	env       []string         // the Env that it was given
	variables config.Variables // how that came about
}

// storedVariables says how env came about, with no value but those that were typed into Variables.
func (c *Cmd) storedVariables(env config.Env) config.Variables {
	v := config.Variables(c.Variables)
	if !c.Detach {
		return v
	}
	stored := config.Variables{Clear: v.Clear || c.Env != nil, Unset: v.Unset, Files: v.Files, Verbatim: v.Verbatim}
	if r := c.restart; r != nil && c.Env != nil {
		stored.Files, stored.Verbatim = slices.Concat(r.variables.Files, v.Files), v.Verbatim || r.variables.Verbatim
		stored.Clear, stored.Unset, stored.Set = v.Clear || r.variables.Clear, slices.Concat(r.variables.Unset, v.Unset), slices.Clone(r.variables.Set)
	}
	for _, entry := range c.Env {
		name, _, _ := strings.Cut(entry, "=")
		known := c.restart != nil && slices.Contains(c.restart.env, entry)
		if !v.Clear && !known && name != "" && !c.user.Sets(name) {
			stored.Set = append(stored.Set, name)
		}
	}
	// A bare name that the caller lacks now is not needed later.
	stored.Set = slices.DeleteFunc(append(stored.Set, v.Set...), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, has := env.Lookup(name)
		return !has
	})
	return stored
}

// replace stops the workload that k restarts, once it is known that k can start.
func (c *Cmd) replace(k *config.Config) (*host.Predecessor, error) {
	k.From = cmp.Or(c.restart.from, k.From)
	if err := host.Try(c.context(), *k); err != nil {
		return nil, err
	}
	old := host.FindPredecessor(c.context(), k)
	if _, err := named.Stop(c.context(), c.Name); err != nil && !errors.Is(err, named.ErrNoWorkload) {
		old.Close()
		return nil, fmt.Errorf("contain: %w", err)
	}
	return old, nil
}
