package ci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/settings"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/named"
)

// serve runs one call from a runner.
func (h *Hook) serve(kind Runner, args []string) (outcome.Status, error) {
	serve := map[Runner]func([]string) (outcome.Status, error){GitHub: h.github, GitLab: h.gitlab, Buildkite: h.buildkite}[kind]
	if serve == nil {
		return 0, errors.New("ci takes one of github, gitlab and buildkite; see: contain help ci")
	}
	c := h.Cmd
	if c.Env == nil {
		c.Env = os.Environ()
	}
	c.Stdin, c.Stdout, c.Stderr = os.Stdin, os.Stdout, os.Stderr
	if h.User != "" && kind != GitHub { // whose worker has its user already
		if err := c.SetUser(h.User); err != nil {
			return 0, err
		}
	}
	if err := h.distrustVariables(); err != nil {
		return 0, err
	}
	return serve(args)
}

// say logs each line as mark has it.
func (h *Hook) say(lines []Line, mark func(Severity, string) string) {
	for _, line := range lines {
		fmt.Fprintln(h.Log, mark(line.Severity, "contain: "+line.Text))
	}
}

func (h *Hook) complain(text string) {
	fmt.Fprintln(h.Log, "contain: "+printable.Escape(strings.ReplaceAll(strings.TrimPrefix(text, "contain: "), "\n", "; ")))
}

// detach starts a job that outlasts this process.
func (h *Hook) detach() error {
	c := h.Cmd
	c.Stdin, c.Stdout, c.Stderr, c.Wrapper = nil, nil, nil, true
	return detach(c)
}

// distrustVariables takes from this process each variable that would steer it.
func (h *Hook) distrustVariables() (err error) {
	for _, entry := range os.Environ() {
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
		h.StateDir, err = filepath.Abs(cmp.Or(h.StateDir, "/tmp/contain-ci-"+user))
	}
	return cmp.Or(err, os.Setenv(stateVariable, h.StateDir))
}

// ownDir has what is kept about a job. Unless the job has another user, it is also the
// state directory of its own workloads, whose names then meet no other job's.
func (h *Hook) ownDir(job string) string { return filepath.Join(h.StateDir, "jobs", job) }

// begin finishes the Cmd of the job with that name, and first ends what crashed jobs have left.
func (h *Hook) begin(name string, command []string) error {
	if err := h.checkUser(); err != nil {
		return err
	}
	if err := (&settings.Workload{Cmd: h.Cmd}).SetCommand(command); err != nil {
		return err
	}
	if err := h.tidy(); err != nil {
		return err
	}
	c, dir := h.Cmd, h.ownDir(name)
	if err := errors.Join(scratch.Remove(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	c.Name = name
	sample(c)
	if h.changesUser() { // who must not reach into the operator's directory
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
func (h *Hook) checkUser() error {
	if os.Geteuid() != 0 || h.User != "" {
		return nil
	}
	return remedy.For(errors.New("the job would run as root"), "give contain ci --user with an ordinary user's name, or --user root if that is meant")
}

// changesUser reports whether the job's user is another than the runner's.
func (h *Hook) changesUser() bool {
	sys := h.Cmd.SysProcAttr
	return sys != nil && sys.Credential != nil && int(sys.Credential.Uid) != os.Geteuid()
}

// tidy ends the jobs that nobody answers for, and forgets those that ended a while ago.
func (h *Hook) tidy() error {
	const memory = time.Hour
	jobs, err := registry.Create(h.StateDir)
	if err != nil {
		return err
	}
	defer jobs.Close()
	entries, err := jobs.Entries()
	for _, entry := range entries {
		switch record, notEnded := entry.FinalRecord(); {
		case notEnded == nil && record.Lost(), notEnded != nil && entry.Live() && h.abandoned(entry.Name):
			h.endCrashed(entry.Name)
		case notEnded == nil && time.Since(record.Ended) > memory && !strings.HasPrefix(entry.Name, "github-"): // whose name is used again
			if removed, _ := entry.Remove(); removed { // or the next job tries
				_ = scratch.Remove(h.ownDir(entry.Name))
			}
		}
	}
	return err
}

// endCrashed only complains of a failure, which is no reason to fail the new job.
func (h *Hook) endCrashed(name string) {
	if _, err := named.Stop(context.Background(), name); err == nil {
		h.complain("ended what was left of an earlier job, " + name)
	} else if !errors.Is(err, named.ErrNoWorkload) {
		h.complain("an earlier job: " + err.Error())
	}
}

// digest tells apart things whose own names are too long, or unfit, for a workload's.
func digest(text string) string {
	hash := fnv.New64a()
	hash.Write([]byte(text))
	return strconv.FormatUint(hash.Sum64(), 36)
}
