package ci

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/diagnose/history"
	"github.com/contain/contain/internal/host"
	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// lastStage is the last whose output GitLab's runner puts into the job's log.
const lastStage = "cleanup_file_variables"

// closingStages are run after a failure too, and do not decide whether a job passes.
var closingStages = []string{"after_script", "archive_cache_on_failure", "upload_artifacts_on_failure", lastStage}

// stages has the limits of a GitLab job that end a stage and not the job, and how its stages have gone.
type stages struct {
	Rule             stepRule
	Timeout, CPUTime time.Duration
	WrapUp           time.Duration
	RunnerTimeout    time.Duration // the runner's own

	Running   string          // a stage whose end was not seen, if this is read by another
	ScriptRan bool            // to its end
	Failed    string          // the stage that has failed the job
	Status    int             // of that stage
	Ending    *contain.Result // of that stage, if it was cut short
}

// takeLimits moves the limits on time from a job to its stages. The job keeps wider ones, in case no stage comes.
func (s *stages) takeLimits(job *contain.Cmd, wrapUp time.Duration) {
	const century, endings = 100 * 365 * 24 * time.Hour, 2 * time.Minute
	s.Timeout, s.CPUTime, s.WrapUp = job.Timeout, job.CPUTime, wrapUp
	s.Rule = takeStepRule(job, true)
	extra := time.Duration(len(closingStages)+1) * min(min(wrapUp, century)+min(max(job.Grace, 0), century)+endings, century/10)
	for _, limit := range []*time.Duration{&job.Timeout, &job.CPUTime} {
		if *limit > 0 {
			*limit = min(*limit, century) + extra
		}
	}
}

// limit gives a stage what is left of the job's time. If nothing is, it returns the reason.
func (s *stages) limit(c *contain.Cmd, closing bool, elapsed, cpu time.Duration) report.Reason {
	switch {
	case closing && s.Ending != nil:
		c.Timeout = s.WrapUp
	case closing && (s.Timeout > 0 || s.CPUTime > 0):
		c.Timeout = max(cmp.Or(s.Timeout, s.CPUTime)-elapsed, s.WrapUp)
	case closing:
	case s.Timeout > 0 && elapsed >= s.Timeout:
		return report.Timeout
	case s.CPUTime > 0 && cpu >= s.CPUTime:
		return report.CPUTime
	default:
		c.Timeout, c.CPUTime = max(0, s.Timeout-elapsed), max(0, s.CPUTime-cpu)
	}
	if c.Timeout > 0 || c.CPUTime > 0 {
		c.BeforeStop, c.BeforeStopTimeout = string(s.Rule.BeforeStop), s.Rule.BeforeStopTimeout
	}
	return ""
}

// ended notes how a stage went that decides whether the job passes.
func (s *stages) ended(stage string, status outcome.Status, result *contain.Result) {
	switch {
	case status != 0 && (s.Failed == "" || s.Failed == stage):
		if s.Failed, s.Status, s.Ending = stage, int(status.Code()), nil; !ranItsCourse(result) {
			s.Ending = result
		}
	case status == 0 && s.Failed == stage: // the runner has tried it again
		s.Failed, s.Status, s.Ending = "", 0, nil
	}
	s.ScriptRan = s.ScriptRan || strings.HasPrefix(stage, "step_") || stage == "build_script"
}

// merge returns the report of a job that was stopped, with the ending that its stages had.
func (s *stages) merge(job contain.Result) *contain.Result {
	switch e := s.Ending; {
	case cutShort(&job):
	case e != nil:
		job.Reason, job.Tree, job.TreeCount, job.BeforeStop, job.Error = e.Reason, e.Tree, e.TreeCount, e.BeforeStop, cmp.Or(job.Error, e.Error)
	case s.Failed == "" && (s.Running != "" || !s.ScriptRan):
		job.Reason = report.Canceled
	default:
		job.Reason, job.ExitCode = report.Exit, &s.Status
	}
	return &job
}

func (h *Hook) runStage(name, script, stage string) (outcome.Status, error) {
	input, err := os.Open(script)
	if err != nil {
		return 0, err
	}
	defer input.Close()
	job, err := h.load(name)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, errors.New("this stage was not run, since the job has ended or was never prepared")
	} else if err != nil {
		return 0, err
	}
	// The runner waits for the end of its pipes, so what a stage leaves running must not get them.
	c := (&Job{name: name, rule: job.Stages.Rule}).Command(context.Background(), "bash", "-l")
	c.Wrapper, c.Stdin, c.Stdout, c.Stderr = true, input, struct{ io.Writer }{os.Stdout}, struct{ io.Writer }{os.Stderr}
	if h.User != "" { // without it, the stage has the user that prepare was given
		if err := c.SetUser(h.User); err != nil {
			return 0, err
		}
	}
	closing := slices.Contains(closingStages, stage)
	if !closing {
		job.Stages.Running = stage
		if err := h.save(job); err != nil {
			return 0, err
		}
	}
	status, failure := h.runLimited(job, c, closing)
	if !closing {
		job.Stages.Running = ""
		job.Stages.ended(stage, status, c.Result)
		if err := h.save(job); err != nil {
			return 0, err
		}
	}
	workload, _ := named.Inspect(context.Background(), name) // if there is none, the stage has said so
	if workload.State == named.Stopping {
		workload, _ = named.Wait(context.Background(), name)
	}
	switch {
	case workload.Report != nil && cutShort(workload.Report):
		if c.Result.Reason == report.StartFailed {
			h.complain("this stage was not run, since the job " + history.Ending(workload.Report))
		}
		return cmp.Or(outcome.OfReport(workload.Report), outcome.Failed), h.cleanUp(name)
	case failure != nil:
		return 0, failure
	case stage == lastStage:
		return status, h.cleanUp(name)
	}
	return status, nil
}

// runLimited runs a stage, and explains its ending unless that was its own doing.
func (h *Hook) runLimited(job *jobState, c *contain.Cmd, closing bool) (status outcome.Status, failure error) {
	// The runner's clock starts a little before the job's, and it sends the same signal as for a cancellation.
	const headStart = 5 * time.Second
	s := &job.Stages
	var cpu time.Duration
	if workload, _ := named.Inspect(context.Background(), job.Workload); workload.CPU != nil {
		cpu = workload.CPU.Duration
	}
	if reason := s.limit(c, closing, time.Since(job.Started), cpu); reason != "" {
		c.Result, status = &contain.Result{Reason: reason}, outcome.Timeout
	} else {
		err := c.Run()
		if status = outcome.OfRun(c, err); outcome.IsFailure(c.Result, err) {
			return status, errors.New(outcome.Explain(c, err))
		}
	}
	result, elapsed := c.Result, time.Since(job.Started)
	if ranItsCourse(result) || result.Reason == report.LeaseLost { // the second is the job's to explain
		workload, _ := named.Inspect(context.Background(), job.Workload)
		if lines := escapees(workload.Processes); lines != nil && !closing {
			h.say(lines, markForGitLab)
			status = cmp.Or(status, outcome.Failed)
		}
		return status, nil
	}
	byRunner, subject := result.Reason == report.Canceled, "this stage"
	if byRunner && s.RunnerTimeout > 0 && elapsed >= s.RunnerTimeout-headStart {
		result.Reason = report.Timeout
	}
	if !closing {
		subject, result.Wall = "the job", &report.Duration{Duration: elapsed}
	}
	h.say(endingLines(subject, result), markForGitLab)
	if byRunner && !closing { // which may run no other stage
		if sofar, err := host.Interim(context.Background(), job.Workload); err == nil {
			sofar.Reason = report.Exit
			h.say(linesOf(sofar), markForGitLab)
		}
	}
	return cmp.Or(status, outcome.Failed), nil // it may have taken the stop signal calmly
}

// cleanUp ends the job, and gives its account unless an earlier call has.
func (h *Hook) cleanUp(name string) error {
	summary, err := (&Job{name: name}).End(context.Background())
	job, recorded := h.load(name)
	switch {
	case errors.Is(err, named.ErrNoWorkload): // prepare may have got part of the way
		if err = nil; recorded == nil {
			h.record(job, &contain.Result{Reason: report.StartFailed})
		}
	case summary != nil && recorded == nil:
		h.say(append(summary.Lines, h.record(job, job.Stages.merge(*summary.Result))...), markForGitLab)
	}
	return errors.Join(err, scratch.Remove(h.ownDir(name)))
}
