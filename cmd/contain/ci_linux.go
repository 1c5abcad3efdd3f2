package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

const stateVariable = "CONTAIN_STATE_DIR"

func (r *runner) serve(args []string) (status, error) {
	kinds := map[string]func([]string) (status, error){"github": r.github, "gitlab": r.gitlab, "buildkite": r.buildkite}
	if len(args) == 0 || kinds[args[0]] == nil {
		return 0, errors.New("ci takes one of github, gitlab and buildkite; see: contain help ci")
	}
	if err := r.distrustVariables(); err != nil {
		return 0, err
	}
	return kinds[args[0]](args[1:])
}

// distrustVariables leaves the environment to the job, and takes from this process each variable that would steer it.
func (r *runner) distrustVariables() (err error) {
	r.cmd.Env = os.Environ()
	for _, entry := range r.cmd.Env {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "CONTAIN_") || strings.HasPrefix(name, "DBUS_") || name == "XDG_RUNTIME_DIR" || name == "TMPDIR" {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	user := strconv.Itoa(os.Geteuid())
	// A system service has no runtime directory, and would lose its own limits to a scope of the user's.
	if own, _ := os.ReadFile("/proc/self/cgroup"); strings.Contains(string(own), "/user-"+user+".slice/") {
		err = errors.Join(err, os.Setenv("XDG_RUNTIME_DIR", "/run/user/"+user))
	}
	if err == nil {
		r.stateDir, err = filepath.Abs(cmp.Or(r.stateDir, "/tmp/contain-ci-"+user))
	}
	return cmp.Or(err, os.Setenv(stateVariable, r.stateDir))
}

// ownDir is the state directory of a job's own workloads, whose names then meet no other job's.
func (r *runner) ownDir(job string) string { return filepath.Join(r.stateDir, "jobs", job) }

// begin finishes the Cmd of the job with that name, and first ends what crashed jobs have left.
func (r *runner) begin(name string, command []string) error {
	if err := r.complete(command); err != nil {
		return err
	}
	if err := r.tidy(); err != nil {
		return err
	}
	c, dir := r.cmd, r.ownDir(name)
	if err := errors.Join(scratch.Remove(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	if c.Name, c.Env = name, append(c.Env, stateVariable+"="+dir); c.Sandbox != nil {
		c.Sandbox.Write = append(c.Sandbox.Write, dir)
	}
	return nil
}

// tidy ends the jobs that nobody answers for, and forgets those that ended a while ago.
func (r *runner) tidy() error {
	const memory = time.Hour
	jobs, err := registry.Create(r.stateDir)
	if err != nil {
		return err
	}
	defer jobs.Close()
	entries, err := jobs.Entries()
	for _, entry := range entries {
		switch record, notEnded := entry.FinalRecord(); {
		case notEnded == nil && record.Lost(), notEnded != nil && entry.Live() && r.abandoned(entry.Name):
			r.endCrashed(entry.Name)
		case notEnded == nil && time.Since(record.Ended) > memory && !strings.HasPrefix(entry.Name, "github-"): // whose name is used again
			if removed, _ := entry.Remove(); removed { // or the next job tries
				_ = scratch.Remove(r.ownDir(entry.Name))
			}
		}
	}
	return err
}

// endCrashed only complains of a failure, which is no reason to fail the new job.
func (r *runner) endCrashed(name string) {
	if _, err := named.Stop(context.Background(), name); err == nil {
		complain("ended what was left of an earlier job, " + name)
	} else if !errors.Is(err, named.ErrNoWorkload) {
		complain("an earlier job: " + err.Error())
	}
}

// digest tells apart things whose own names are too long, or unfit, for a workload's.
func digest(text string) string {
	hash := fnv.New64a()
	hash.Write([]byte(text))
	return strconv.FormatUint(hash.Sum64(), 36)
}

// sayAccount ends a job's log with what it leaked and used.
func sayAccount(result *contain.Result, fate string) {
	if result.LeftoverCount == 0 {
		complain("the job leaked no process")
	} else {
		complain(fmt.Sprintf("the job leaked %s, %s: %s", processes(result.LeftoverCount, ""), fate, printable.List(result.Leftovers, result.LeftoverCount)))
	}
	var used []string
	usage := result.Usage
	if usage.CPUUser != nil && usage.CPUSystem != nil {
		used = append(used, formatCPU(&report.Duration{Duration: usage.CPUUser.Duration + usage.CPUSystem.Duration})+" of CPU")
	}
	if usage.MemoryPeak != nil {
		used = append(used, formatMemory(usage.MemoryPeak)+" of memory at its peak")
	}
	if usage.PIDsPeak != nil {
		used = append(used, fmt.Sprintf("%d processes and threads at its peak", *usage.PIDsPeak))
	}
	for _, p := range result.Top[:min(len(result.Top), 3)] { // there are some under --summary
		used = append(used, formatCPU(&p.CPU)+" for "+p.Name)
	}
	if len(used) > 0 && result.Wall != nil {
		complain("the job used " + strings.Join(used, ", ") + ", in " + formatCPU(result.Wall))
	}
}

// buildkite runs the agent's bootstrap, which runs the whole job.
func (r *runner) buildkite(bootstrap []string) (status, error) {
	c := r.cmd
	if len(bootstrap) == 0 { // the agent sets this variable, whatever the job says
		bootstrap = []string{filepath.Join(os.Getenv("BUILDKITE_BIN_PATH"), "buildkite-agent"), "bootstrap"}
	} else if !strings.Contains(bootstrap[0], "/") {
		return 0, errors.New("name the bootstrap by its path, since a job can set PATH")
	}
	if err := r.begin("buildkite-"+registry.NewID(), bootstrap); err != nil {
		return 0, err
	}
	// The agent signals our whole group, and a second signal would cut the bootstrap's clean-up short.
	c.SysProcAttr, c.Wrapper, c.LeasePID = &syscall.SysProcAttr{Setsid: true}, true, cmp.Or(c.LeasePID, os.Getppid())
	if !r.flags.Changed("stop-target") {
		c.StopTarget = contain.StopLeader
	}
	if seconds, err := strconv.Atoi(os.Getenv("BUILDKITE_SIGNAL_GRACE_PERIOD_SECONDS")); err == nil && seconds > 0 && c.Grace == 0 { // the agent's too
		c.Grace = time.Duration(seconds) * time.Second
	}
	err := c.Run()
	_ = scratch.Remove(r.ownDir(c.Name)) // or a later job does
	if reason := c.Result.Reason; isFailure(c.Result, err) || !slices.Contains([]report.Reason{report.Exit, report.Signal, report.Canceled}, reason) {
		complain(cmp.Or(explain(c, err), string(reason)))
	}
	if c.Result.Reason != report.StartFailed {
		sayAccount(c.Result, "now ended")
	}
	return exitStatus(c, err), nil
}
