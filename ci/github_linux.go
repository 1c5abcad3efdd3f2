package ci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/host"
	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// workerGrace is the time that a worker has, when its job is stopped, to run the last hook and deliver the log.
const workerGrace = 30 * time.Second

// github is both hooks of GitHub's runner. The first adopts the job's worker, of
// which every step and action descends. The second finds that done.
func (h *Hook) github(args []string) (outcome.Status, error) {
	if len(args) > 0 {
		return 0, errors.New("ci github takes only flags")
	}
	if v := h.Cmd.Variables; len(v.Set)+len(v.Unset)+len(v.Files) > 0 || v.Clear || h.Cmd.Dir != "" {
		return 0, remedy.For(errors.New("GitHub's worker is already running, and cannot be given other variables or another directory"),
			"leave out --env, --env-file, --unset-env, --clear-env and --chdir, and set variables in the runner's .env")
	}
	if h.Cmd.Private != nil {
		return 0, remedy.For(errors.New("GitHub's worker is already running, and cannot be made private"),
			"start each runner under contain run --private, and leave the flag out here")
	}
	lineage, err := upToWorker()
	if err != nil {
		return 0, err
	}
	worker := lineage[len(lineage)-1]
	program, err := os.Readlink("/proc/" + strconv.Itoa(worker) + "/exe")
	if err != nil {
		return 0, err
	}
	// A runner has one job at a time, and its worker lies in ROOT/bin or ROOT/bin.VERSION.
	name := "github-" + digest(filepath.Dir(filepath.Dir(program)))
	switch job, err := named.Inspect(context.Background(), name); {
	case err == nil && job.PID != nil && *job.PID == worker:
		return h.completeGitHubJob(name, lineage)
	case err == nil && job.State != named.Ended:
		h.endCrashed(name)
	}
	c := h.Cmd
	c.Adopt, c.Grace, c.CI = worker, cmp.Or(c.Grace, workerGrace), &contain.CI{WrapUp: h.WrapUp}
	if c.StopTarget == contain.StopAll && !h.StopAll {
		c.StopTarget = contain.StopOthers
	}
	if err := h.checkUser(); err != nil {
		cause, _ := remedy.Split(err)
		return 0, remedy.For(cause, "run the runner's service as an ordinary user, or give contain ci --user root if that is meant")
	}
	wanted := Hook{Cmd: &contain.Cmd{}}
	if h.User != "" {
		if err := wanted.Cmd.SetUser(h.User); err != nil {
			return 0, err
		}
	}
	if wanted.changesUser() {
		return 0, remedy.For(errors.New("GitHub's worker is already running, and cannot be given another user"), "run the runner's service as that user")
	}
	job := newJob(GitHub, Identity{os.Getenv("GITHUB_RUN_ID"), os.Getenv("GITHUB_REPOSITORY"), os.Getenv("GITHUB_JOB")})
	job.Workload = name
	if err := h.begin(job, worker, nil); err != nil {
		return 0, err
	}
	c.Variables.Set = nil // GITHUB_ENV carries those that begin has set
	if err := h.detach(); err != nil {
		h.record(job, &contain.Result{Reason: report.StartFailed})
		return 0, err
	}
	var variables string
	for _, entry := range append(job.variables, stateVariable+"="+h.ownDir(name)) {
		variables += strings.ReplaceAll(entry, "\n", " ") + "\n"
	}
	return 0, appendTo("GITHUB_ENV", []byte(variables))
}

// completeGitHubJob gives the account of a job whose last hook, with that lineage, is
// running. The supervisor's own result comes only after the runner has closed the log.
func (h *Hook) completeGitHubJob(name string, lineage []int) (outcome.Status, error) {
	result, err := host.Interim(context.Background(), name)
	if err != nil {
		return 0, err
	}
	others := slices.DeleteFunc(result.Leftovers, func(p report.Process) bool { return slices.Contains(lineage, p.PID) })
	result.Leftovers, result.LeftoverCount = others, len(others)
	result.Reason = cmp.Or(result.Reason, report.Exit)
	if result.BeforeStop != nil {
		h.relayLog(name)
	}
	escapes := escapees(others)
	h.say(append(linesOf(result), escapes...), markForGitHub)
	if job, err := h.load(name); err == nil {
		h.say(h.record(job, result), markForGitHub)
	}
	if err := appendTo("GITHUB_STEP_SUMMARY", markdown("The job", result)); err != nil {
		h.complain(err.Error())
	}
	if cutShort(result) { // its step may have taken the stop signal calmly
		return outcome.OfReport(result), nil
	}
	if escapes != nil {
		return outcome.Failed, nil
	}
	return 0, nil
}

// relayLog copies into the job's log what was written to the workload's: the output of BeforeStop.
func (h *Hook) relayLog(name string) {
	for line, err := range named.Lines(context.Background(), []string{name}, named.LogsOptions{}) {
		if err != nil {
			h.complain("the output of the command before the stop: " + err.Error())
			return
		}
		h.say(escaped([]Line{{Plain, "before the stop: " + strings.ReplaceAll(string(line.Text), "\t", "    ")}}), markForGitHub)
	}
}

// markForGitHub makes a workflow command of a line that has a severity. The runner
// decodes % in those, and also obeys an older form of command, ##[NAME], anywhere in any line.
func markForGitHub(s Severity, line string) string {
	line = strings.ReplaceAll(line, "##[", `##\x5b`)
	if s == Plain {
		return line
	}
	return "::" + string(s) + "::" + strings.ReplaceAll(line, "%", "%25")
}

// upToWorker lists this process and its ancestors, up to the runner's worker.
func upToWorker() (lineage []int, err error) {
	for pid := os.Getpid(); pid > 1; {
		s, err := procfs.ReadStat(pid)
		if err != nil {
			break
		}
		lineage = append(lineage, pid)
		if s.Name == "Runner.Worker" {
			return lineage, nil
		}
		pid = s.Parent
	}
	return nil, errors.New("ci github must be run by a hook of GitHub's runner, and no Runner.Worker is among its ancestors")
}

// appendTo writes to one of the files through which a step speaks to the runner.
func appendTo(variable string, text []byte) error {
	path := os.Getenv(variable)
	if path == "" {
		return fmt.Errorf("the runner has not set %s", variable)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
