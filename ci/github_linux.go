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

// workerGrace is the time that a worker has, after a timeout, to run the last hook and deliver the job's log.
const workerGrace = 30 * time.Second

// github is both hooks of GitHub's runner. The first adopts the job's worker, of
// which every step and action descends. The second finds that done.
func (h *Hook) github(args []string) (outcome.Status, error) {
	if len(args) > 0 {
		return 0, errors.New("ci github takes only flags")
	}
	if v := h.Cmd.Variables; len(v.Set)+len(v.Unset) > 0 || v.Clear || h.Cmd.Dir != "" {
		return 0, remedy.For(errors.New("GitHub's worker is already running, and cannot be given other variables or another directory"),
			"leave out --env, --unset-env, --clear-env and --chdir, and set variables in the runner's .env")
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
	c.Adopt, c.Grace = worker, cmp.Or(c.Grace, workerGrace)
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
	if err := h.begin(name, nil); err != nil {
		return 0, err
	}
	c.Variables.Set = nil // GITHUB_ENV carries the one that begin has set
	if err := h.detach(); err != nil {
		return 0, err
	}
	return 0, appendTo("GITHUB_ENV", []byte(stateVariable+"="+h.ownDir(name)+"\n"))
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
	h.say(linesOf(result), markForGitHub)
	if err := appendTo("GITHUB_STEP_SUMMARY", markdown("The job", result)); err != nil {
		h.complain(err.Error())
	}
	if cutShort(result) { // its step may have taken the stop signal calmly
		return outcome.OfReport(result), nil
	}
	return 0, nil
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
