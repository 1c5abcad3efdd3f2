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

	"github.com/contain/contain"
	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/settings"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

const defaultWrapUp = 5 * time.Minute

// serve runs one call from a runner.
func (h *Hook) serve(kind Runner, args []string) (outcome.Status, error) {
	serve := map[Runner]func([]string) (outcome.Status, error){GitHub: h.github, GitLab: h.gitlab, Buildkite: h.buildkite, Other: h.command}[kind]
	if serve == nil {
		return 0, errors.New("ci takes one of github, gitlab and buildkite, or -- and a command; see: contain help ci")
	}
	c := h.Cmd
	h.WrapUp = cmp.Or(h.WrapUp, defaultWrapUp)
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

// command runs a job that is one command. That is the step itself, so a limit ends all of it, and its runner does the rest.
func (h *Hook) command(args []string) (outcome.Status, error) {
	if len(args) == 0 {
		return 0, errors.New("ci takes a command after --")
	}
	// These are the variables of Jenkins, of Forgejo and its like, and of Woodpecker.
	job := newJob(Other, Identity{
		ID:      firstSet("BUILD_TAG", "GITHUB_RUN_ID", "CI_JOB_ID", "CI_PIPELINE_NUMBER"),
		Project: firstSet("JOB_NAME", "GITHUB_REPOSITORY", "CI_REPO"),
		Job:     firstSet("STAGE_NAME", "GITHUB_JOB", "CI_STEP_NAME"),
	})
	for _, arg := range args[1:] { // Jenkins keeps a step's script in /tmp
		if _, err := os.Stat(arg); err == nil {
			share(h.Cmd, arg)
		}
	}
	if err := h.begin(job, os.Getpid(), args); err != nil {
		return 0, err
	}
	h.Cmd.CI = &contain.CI{}
	return h.run(job, func(_ Severity, line string) string { return line }), nil
}

// run runs a job that lasts as long as this process, and gives its account.
func (h *Hook) run(job *jobState, mark func(Severity, string) string) outcome.Status {
	c := h.Cmd
	c.Wrapper, c.LeasePID = true, cmp.Or(c.LeasePID, os.Getppid())
	err := c.Run()
	_ = scratch.Remove(h.ownDir(c.Name)) // or a later job does
	remnants := h.record(job, c.Result)  // first, since the runner may be about to kill this process
	if outcome.IsFailure(c.Result, err) {
		h.complain(outcome.Explain(c, err))
	}
	if c.Result.Reason != report.StartFailed {
		h.say(append(linesOf(c.Result), remnants...), mark)
	}
	return outcome.OfRun(c, err)
}

// newJob names a job after its ID, as far as that is fit for a name.
func newJob(runner Runner, identity Identity) *jobState {
	const maxID = 36
	name := string(runner) + "-" + registry.NewID()
	if id := identity.ID; len(id) <= maxID && registry.CheckName(id) == nil {
		name = string(runner) + "-" + id + "-" + registry.NewID()
	}
	return &jobState{Workload: name, Name: name, Runner: runner, Identity: identity}
}

// firstSet returns the value of the first of the variables that has one.
func firstSet(names ...string) string {
	for _, name := range names {
		if value := os.Getenv(name); value != "" {
			return value
		}
	}
	return ""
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

// begin finishes the Cmd of a job that the process owner is to record, and first ends what crashed jobs have left.
func (h *Hook) begin(job *jobState, owner int, command []string) error {
	if err := h.checkUser(); err != nil {
		return err
	}
	if err := (&settings.Workload{Cmd: h.Cmd}).SetCommand(command); err != nil {
		return err
	}
	if err := h.tidy(); err != nil {
		return err
	}
	c, dir := h.Cmd, h.ownDir(job.Workload)
	if err := errors.Join(scratch.Remove(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	c.Name = job.Workload
	sample(c)
	if err := h.open(job, owner); err != nil {
		return err
	}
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

// open stores what is needed to record a job.
func (h *Hook) open(job *jobState, owner int) (err error) {
	c := h.Cmd
	if h.Ledger != "" {
		if job.Ledger, err = filepath.Abs(h.Ledger); err != nil {
			return err
		}
		ledger, err := openLedger(job.Ledger)
		if err != nil {
			return err
		}
		ledger.Close()
	}
	if earlier, err := h.load(job.Workload); err == nil && earlier.Daemons != "" { // GitLab tries prepare three times
		_ = scratch.Remove(earlier.Daemons) // it is empty
	}
	job.Started, job.Owner, job.OwnerStart = time.Now(), owner, procfs.Look(owner, 0).Start
	if job.User, job.Isolated = os.Geteuid(), c.Private != nil || c.Sandbox != nil; h.changesUser() {
		job.User = int(c.SysProcAttr.Credential.Uid)
	}
	if err := job.nameFiles(c); err != nil {
		return err
	}
	job.variables, err = job.separateDaemons(c)
	return errors.Join(err, h.save(job))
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
		if record, notEnded := entry.FinalRecord(); (notEnded == nil && record.Lost()) || (notEnded != nil && entry.Live() && h.abandoned(entry.Name)) {
			h.endCrashed(entry.Name)
		}
	}
	h.recordOrphans()
	for _, entry := range entries {
		record, notEnded := entry.FinalRecord()
		if notEnded == nil && !record.Lost() && time.Since(record.Ended) > memory && !strings.HasPrefix(entry.Name, "github-") { // whose name is used again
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
