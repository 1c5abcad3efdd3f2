// Package ci runs the jobs of a CI runner. The steps of a job share its limits, all
// of their processes end with it, and a summary says what it leaked and used.
//
// A runner written in Go calls [Begin], runs each step that [Job.Command] returns,
// and calls [Job.End]. For the runners of GitHub, GitLab and Buildkite, and for any
// that can run a job as one command, there is [Hook].
//
// It needs Linux.
package ci

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

const stateVariable = "CONTAIN_STATE_DIR"

// A Job is a workload in which steps run. It is safe for concurrent use.
type Job struct {
	name string
	rule stepRule
}

// Begin starts a job with the limits, user, environment, directory and sandbox of cmd,
// which has no command and no streams. It fills in cmd, and makes up a Name if that has none.
//
// The job ends when the caller exits, unless cmd.LeasePID names another process. It has a
// state directory of its own, so the names of its workloads meet no other job's.
// An IdleTimeout that counts output applies to each step.
func Begin(cmd *contain.Cmd) (*Job, error) {
	cmd.Empty, cmd.LeasePID = true, cmp.Or(cmd.LeasePID, os.Getpid())
	cmd.Name = cmp.Or(cmd.Name, "ci-"+registry.NewID())
	cmd.TempDirEnv = append(slices.Clip(cmd.TempDirEnv), stateVariable)
	job := &Job{name: cmd.Name, rule: takeStepRule(cmd, false)}
	if err := detach(cmd); err != nil {
		return nil, err
	}
	return job, nil
}

func detach(job *contain.Cmd) error {
	job.Detach, job.CI = true, cmp.Or(job.CI, &contain.CI{})
	sample(job)
	err := job.Start()
	if err == nil && job.Sandbox != nil {
		_ = job.Wait() // it has been released, so this only fetches the Result, with the sandbox's warnings
	}
	return err
}

// sample has the job's use of the machine measured, as it is for any that asks for a summary.
func sample(job *contain.Cmd) { job.SummaryPath = cmp.Or(job.SummaryPath, os.DevNull) }

// Command returns a step, which is yet to be run. Its program is looked for in the job.
// What it leaves running lasts until the job ends. A filter of its output, such as tee, is waited for.
func (j *Job) Command(ctx context.Context, name string, arg ...string) *contain.Cmd {
	c := contain.CommandContext(ctx, name, arg...)
	c.Job, c.Path, c.Err = j.name, name, nil
	c.Leftovers, c.Linger, c.CI = contain.KeepLeftovers, j.rule.Linger, &contain.CI{}
	if c.IdleTimeout, c.IdleOn = j.rule.IdleTimeout, j.rule.IdleOn; c.IdleTimeout > 0 {
		c.BeforeStop, c.BeforeStopTimeout = string(j.rule.BeforeStop), j.rule.BeforeStopTimeout
	}
	return c
}

// End stops every process of the job, unless a limit has already, and waits until they are
// dead. The summary is nil only if the job has no report, and then there is an error.
func (j *Job) End(ctx context.Context) (*Summary, error) {
	job, err := named.Stop(ctx, j.name)
	if job.Report == nil {
		return nil, cmp.Or(err, errors.New("the job "+j.name+" has left no report"))
	}
	if job.Report.Reason == report.Canceled { // which is how every job that runs its course ends
		job.Report.Reason = report.Exit
	}
	return &Summary{Result: job.Report, Lines: linesOf(job.Report)}, err
}

// A stepRule has the settings of a job that apply to each of its steps.
type stepRule struct {
	Linger            time.Duration
	IdleTimeout       time.Duration
	IdleOn            contain.Activity
	BeforeStop        []byte // JSON would change a string that is not UTF-8
	BeforeStopTimeout time.Duration
}

// takeStepRule takes from a job an idle timeout that counts output, since only its steps
// have any. If they are to be timed too, it takes every idle timeout, and BeforeStop.
func takeStepRule(job *contain.Cmd, timed bool) stepRule {
	rule := stepRule{Linger: job.Linger, BeforeStop: []byte(job.BeforeStop), BeforeStopTimeout: job.BeforeStopTimeout}
	limited := job.Timeout > 0 || job.CPUTime > 0
	if job.Linger = 0; job.IdleTimeout > 0 && (timed || cmp.Or(job.IdleOn, contain.OnOutput)&contain.OnOutput != 0) {
		rule.IdleTimeout, rule.IdleOn, job.IdleTimeout, job.IdleOn = job.IdleTimeout, job.IdleOn, 0, 0
	}
	if job.BeforeStop != "" && ((limited && timed) || (!limited && rule.IdleTimeout > 0)) {
		job.BeforeStop, job.BeforeStopTimeout = "", 0
	}
	return rule
}

// A Runner is a program that takes jobs from a CI service.
type Runner string

// The runners that a [Hook] serves.
const (
	GitHub    Runner = "github"
	GitLab    Runner = "gitlab"
	Buildkite Runner = "buildkite"
	Other     Runner = "command" // any that can run a job as one command, which is the args
)

// A Hook is the body of a program that a runner calls for each job, as "contain ci" is.
// It takes over the process: it uses the standard streams, and removes the variables
// through which a job could steer it.
type Hook struct {
	// Cmd has the job's settings, and no command. Of GitLab's calls, only prepare applies them.
	Cmd *contain.Cmd
	// User is given to [contain.Cmd.SetUser]. Root must name one, if only "root".
	User string
	// StateDir holds the records of the jobs. The default is /tmp/contain-ci-UID.
	StateDir string
	// Ledger, if not empty, is a file to which a [LedgerEntry] is appended for each job.
	Ledger string
	// WrapUp bounds what runs after a limit has ended a step: last hooks, and the upload of artifacts.
	// Zero means five minutes.
	WrapUp time.Duration
	// StopAll has a zero Cmd.StopTarget mean [contain.StopAll], and not the one that suits the runner.
	StopAll bool
	// Log gets the lines for the job's log. The default is the standard error.
	Log io.Writer
}

// Serve answers one call from a runner, whose args are those that follow its name in
// "contain ci". It returns the status to exit with, or -N if signal N killed the job.
func (h Hook) Serve(runner Runner, args ...string) (status int, err error) {
	if h.Cmd = cmp.Or(h.Cmd, &contain.Cmd{}); h.Log == nil {
		h.Log = os.Stderr
	}
	s, err := h.serve(runner, args)
	return int(s), err
}
