package main

import (
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/named"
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

// distrustVariables takes from this process each variable that would steer it.
func (r *runner) distrustVariables() (err error) {
	for _, entry := range r.Env {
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
		r.StateDir, err = filepath.Abs(cmp.Or(r.StateDir, "/tmp/contain-ci-"+user))
	}
	return cmp.Or(err, os.Setenv(stateVariable, r.StateDir))
}

// ownDir has what is kept about a job. Unless the job has another user, it is also the
// state directory of its own workloads, whose names then meet no other job's.
func (r *runner) ownDir(job string) string { return filepath.Join(r.StateDir, "jobs", job) }

// begin finishes the Cmd of the job with that name, and first ends what crashed jobs have left.
func (r *runner) begin(name string, command []string) error {
	if err := r.checkUser(); err != nil {
		return err
	}
	if err := r.SetCommand(command); err != nil {
		return err
	}
	if err := r.tidy(); err != nil {
		return err
	}
	c, dir := r.Cmd, r.ownDir(name)
	if err := errors.Join(scratch.Remove(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	c.Name, c.SummaryPath = name, cmp.Or(c.SummaryPath, os.DevNull) // which has the job sampled, for its account
	if r.changesUser() {                                            // who must not reach into the operator's directory
		c.TempDirEnv = []string{stateVariable}
		return nil
	}
	c.Variables.Set = append(c.Variables.Set, stateVariable+"="+dir)
	if c.Sandbox != nil {
		c.Sandbox.Write = append(c.Sandbox.Write, dir)
	}
	return nil
}

// checkUser refuses to run a job as root unless the operator has said so.
func (r *runner) checkUser() error {
	if os.Geteuid() != 0 || r.User != "" {
		return nil
	}
	return remedy.For(errors.New("the job would run as root"), "give contain ci --user with an ordinary user's name, or --user root if that is meant")
}

// changesUser reports whether the job's user is another than the runner's.
func (r *runner) changesUser() bool {
	sys := r.SysProcAttr
	return sys != nil && sys.Credential != nil && int(sys.Credential.Uid) != os.Geteuid()
}

// tidy ends the jobs that nobody answers for, and forgets those that ended a while ago.
func (r *runner) tidy() error {
	const memory = time.Hour
	jobs, err := registry.Create(r.StateDir)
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
