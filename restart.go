package contain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/host"
	"github.com/contain/contain/internal/host/network"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/named"
)

// RestartCommand returns a Cmd with the settings, environment and directory of a
// running workload that was detached. Its Start stops that workload, and then
// starts the new one, which continues the log. The settings may be changed first.
//
// The new workload descends from the caller, and has the caller's umask and
// resource limits. One that was given a descriptor cannot be restarted.
func RestartCommand(ctx context.Context, name string) (*Cmd, error) {
	text, err := host.Recipe(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("contain: %w", err)
	}
	r := recipe{Cmd: new(Cmd)}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&r) != nil || r.Version != recipeVersion || len(r.Place) != 2 {
		return nil, fmt.Errorf("contain: %s was started by another version of contain: %w", name, errors.ErrUnsupported)
	}
	c := r.Cmd
	c.Path, c.Dir, c.Args, c.Env = string(r.Place[0]), string(r.Place[1]), convert[string](r.Args), append([]string{}, convert[string](r.Env)...)
	if r.StopSignal != 0 {
		c.StopSignal = r.StopSignal
	}
	c.ctx, c.restarts = ctx, true
	c.Cancel = func() error { return c.Process.Stop() }
	return c, nil
}

const recipeVersion = 1

// A recipe is a Cmd as its supervisor remembers it, in memory alone. Its own
// fields hide those that JSON cannot carry, or would not keep byte for byte.
type recipe struct {
	*Cmd
	Version    int
	Place      [][]byte // Path and Dir
	Args, Env  [][]byte
	StopSignal syscall.Signal
	Cancel     struct{}
}

// describeRestart adds what it takes to restart the workload later, and stops the one that it replaces.
func (c *Cmd) describeRestart(spec *host.Spec) {
	if spec.Restart = c.restarts; c.restarts && spec.Err == nil {
		if _, err := named.Stop(c.context(), c.Name); err != nil && !errors.Is(err, named.ErrNoWorkload) {
			spec.Err = fmt.Errorf("contain: %w", err)
		}
	}
	// Another executable may be older than this setting.
	if c.Detach && c.Supervisor == "" && c.Adopt == 0 && c.LeaseFile == nil && !slices.ContainsFunc(c.ExtraFiles, func(f *os.File) bool { return f != nil }) {
		spec.Start.Naming.Recipe = c.recipe(spec.Start.Env)
	}
}

// recipe is empty for a workload that cannot be restarted.
func (c *Cmd) recipe(env []string) string {
	here, err := os.Getwd()
	if err != nil {
		return ""
	}
	again := *c
	again.Pool, again.Wrapper, again.Path = nil, false, ""
	paths := []*string{&again.ReportPath, &again.EventsPath, &again.TimelinePath, &again.SummaryPath, &again.TempDirLink}
	if again.Dir == "" {
		again.Dir = here
	}
	paths = append(paths, &again.Dir)
	if c.Sandbox != nil {
		again.Sandbox = new(*c.Sandbox)
		if len(c.Sandbox.AllowHosts) > 0 { // whoever restarts it may have another proxy, and would not know this one
			env = network.WithoutProxy(env)
		}
		paths = append(paths, &again.Sandbox.Workspace)
		if glob.IsPattern(here) && len(c.Sandbox.DenyWrite)+len(c.Sandbox.Hide) > 0 {
			return "" // as part of a pattern, it would match other files
		}
		for _, list := range []*[]string{&again.Sandbox.Read, &again.Sandbox.Write, &again.Sandbox.DenyWrite, &again.Sandbox.Hide} {
			*list = slices.Clone(*list)
			for i := range *list {
				paths = append(paths, &(*list)[i])
			}
		}
	}
	for _, path := range paths {
		if strings.HasPrefix(*path, "/dev/fd/") || strings.HasPrefix(*path, "/dev/std") || strings.HasPrefix(*path, "/proc/self/") {
			return ""
		} else if *path != "" && !filepath.IsAbs(*path) {
			*path = here + string(filepath.Separator) + *path
		}
	}
	r := recipe{Cmd: &again, Version: recipeVersion, Place: convert[[]byte]([]string{c.Path, again.Dir}), Args: convert[[]byte](c.Args), Env: convert[[]byte](env)}
	r.StopSignal, _ = c.StopSignal.(syscall.Signal)
	text, _ := json.Marshal(r) // empty if a setting cannot be put into words
	return string(text)
}

func convert[To, From string | []byte](all []From) (converted []To) {
	for _, one := range all {
		converted = append(converted, To(one))
	}
	return converted
}
