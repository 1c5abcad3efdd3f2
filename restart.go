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
	c.Env, c.Variables = k.Env, Variables(k.Variables)
	if k.Env != nil { // it is running, and the removals have been made
		c.Variables.Clear, c.Variables.Unset = false, nil
		c.Variables.Set = withValues(k.Variables.Set, k.Env)
	}
	missing := config.Variables(c.Variables).Missing()
	// A running sandbox with no secrets can lack only the first caller's proxy, which it never got.
	onlyProxy := k.Env != nil && k.Sandbox != nil && len(k.Sandbox.Secrets) == 0
	if len(missing) > 0 && !onlyProxy {
		return nil, fmt.Errorf("contain: cannot restart %s: it was started with the caller's %s, which this caller does not have",
			name, printable.Escape(strings.Join(missing, ", ")))
	}
	inherited := c.inheritedEnv()
	if c.Env, err = c.environ(); err != nil {
		return nil, err
	}
	c.Variables = Variables{}
	c.restart = &restart{from: k.From, env: slices.Clone(c.Env), inherited: inherited, variables: k.Variables}
	c.ctx, c.Cancel = ctx, func() error { return c.Process.Stop() }
	return c, nil
}

// A restart is what a Cmd from [RestartCommand] has beyond its fields.
type restart struct {
	from      string           // the directory of the first caller
	env       []string         // the Env that it was given
	inherited config.Env       // that Env before files and typed values changed it
	variables config.Variables // how it came about
}

// withValues gives each bare name in set its value in env. One that env lacks, as it
// does any that holds a sandbox's secret, stays bare, and so gets the caller's.
func withValues(set []string, env config.Env) []string {
	set = slices.Clone(set)
	for i, name := range set {
		if value, ok := env.Lookup(name); ok {
			set[i] = name + "=" + value
		}
	}
	return set
}

// inheritedEnv returns the environment without what files and typed values add to it.
// A restart adds those anew, so that nothing remains of a line that has left its file.
func (c *Cmd) inheritedEnv() config.Env {
	env := c.baseEnv()
	if r := c.restart; r != nil {
		for _, entry := range r.env {
			if changedByCaller := !slices.Contains(env, entry); changedByCaller || slices.Contains(r.inherited, entry) {
				continue
			}
			name, _, _ := strings.Cut(entry, "=")
			if value, ok := r.inherited.Lookup(name); ok {
				env = env.With(name, value)
			} else {
				env = env.Without(name)
			}
		}
	}
	bare := slices.DeleteFunc(slices.Clone(c.Variables.Set), func(entry string) bool { return strings.Contains(entry, "=") })
	return config.Variables{Unset: c.Variables.Unset, Set: bare}.Apply(env)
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
		overridden := !slices.Contains(env, entry)
		if !v.Clear && !known && !overridden && name != "" && !c.user.Sets(name) {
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
