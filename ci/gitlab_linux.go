package ci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/sys/account"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/named"
)

// gitlabConfig has the runner put its own ID and the job's slot into the path of each checkout.
const gitlabConfig = `{"builds_dir_is_shared":true,"driver":{"name":"contain"}}`

// gitlab is the programs of a custom executor. Each must exit with one of the
// runner's own two statuses if it fails.
func (h *Hook) gitlab(args []string) (outcome.Status, error) {
	arity := map[string]int{"config": 1, "prepare": 1, "run": 3, "cleanup": 1}
	if len(args) == 0 || len(args) != arity[args[0]] {
		return 0, errors.New("ci gitlab takes config, prepare, run SCRIPT STAGE or cleanup; see: contain help ci")
	}
	if args[0] == "config" {
		_, err := fmt.Println(gitlabConfig)
		return 0, err
	}
	response := os.Getenv("JOB_RESPONSE_FILE") // unlike CUSTOM_ENV_*, out of the job's reach
	job, err := gitlabJob(response)
	var s outcome.Status
	switch {
	case err != nil:
	case args[0] == "prepare":
		err = h.prepare(job, response)
	case args[0] == "run":
		s, err = h.runStage(job.Workload, args[1], args[2])
	default:
		err = h.cleanUp(job.Workload)
	}
	if err != nil {
		h.complain(err.Error())
		return runnerStatus("SYSTEM_FAILURE_EXIT_CODE"), nil
	} else if s == 0 {
		return 0, nil
	}
	if file := os.Getenv("BUILD_EXIT_CODE_FILE"); file != "" {
		_ = os.WriteFile(file, []byte(strconv.Itoa(int(s.Code()))), 0o600) // the job has failed either way
	}
	return runnerStatus("BUILD_FAILURE_EXIT_CODE"), nil
}

func runnerStatus(variable string) outcome.Status {
	n, _ := strconv.ParseUint(os.Getenv(variable), 10, 8)
	return cmp.Or(outcome.Status(n), outcome.Failed)
}

// gitlabJob names the workload. Two servers can give out one ID, but no two jobs share the file.
func gitlabJob(response string) (*jobState, error) {
	if response == "" {
		return nil, errors.New("ci gitlab must be run by GitLab's custom executor, and JOB_RESPONSE_FILE is not set")
	}
	var job struct {
		ID   uint64 `json:"id"`
		Info struct {
			Name    string `json:"name"`
			Project string `json:"project_name"`
		} `json:"job_info"`
		Runner struct {
			Timeout int32 `json:"timeout"`
		} `json:"runner_info"`
	}
	data, err := os.ReadFile(response)
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(data, &job) != nil || job.ID == 0 { // the error could quote a secret
		return nil, errors.New("JOB_RESPONSE_FILE holds no job's ID")
	}
	id := strconv.FormatUint(job.ID, 10)
	name := "gitlab-" + id + "-" + digest(response)
	return &jobState{
		Workload: name, Name: name, Runner: GitLab, Identity: Identity{id, job.Info.Project, job.Info.Name},
		Stages: stages{RunnerTimeout: time.Duration(job.Runner.Timeout) * time.Second},
	}, nil
}

func (h *Hook) prepare(job *jobState, response string) error {
	c, name := h.Cmd, job.Workload
	c.Empty, c.LeasePID = true, cmp.Or(c.LeasePID, os.Getppid())
	c.Env = slices.DeleteFunc(c.Env, func(entry string) bool { // each script sets the job's variables itself
		return strings.HasPrefix(entry, "CUSTOM_ENV_") || strings.HasPrefix(entry, "JOB_RESPONSE_FILE=")
	})
	if _, err := named.Stop(context.Background(), name); err != nil && !errors.Is(err, named.ErrNoWorkload) { // the runner tries three times
		return err
	}
	job.Stages.takeLimits(c, h.WrapUp)
	if err := h.begin(job, os.Getppid(), nil); err != nil {
		return err
	}
	if err := os.Symlink(response, h.ownDir(name)+"/response"); err != nil {
		return err
	}
	if checkout := os.Getenv("CUSTOM_ENV_CI_PROJECT_DIR"); checkout != "" {
		lock, err := h.claimCheckout(filepath.Clean(checkout))
		if err != nil {
			return err
		}
		defer lock.Close()
		share(c, os.Getenv("CUSTOM_ENV_CI_BUILDS_DIR"), filepath.Dir(checkout))
	}
	if err := h.leaveRunnersDirectory(); err != nil {
		return err
	}
	job.Stages.RunnerTimeout -= min(time.Since(job.Started), job.Stages.RunnerTimeout) // it may have waited for the checkout
	job.Started = time.Now()
	if err := h.save(job); err != nil {
		return err
	}
	return h.detach()
}

// leaveRunnersDirectory gives a job with another user other places than the runner's
// private directory, which it would have as its working directory and as TMPDIR.
func (h *Hook) leaveRunnersDirectory() error {
	c := h.Cmd
	if !h.changesUser() {
		return nil
	}
	c.TempDirEnv = append(c.TempDirEnv, "TMPDIR")
	switch {
	case c.Sandbox != nil && c.Sandbox.Profile != "":
		return remedy.For(errors.New("a sandbox's profile needs a checkout, and a job has none yet"), "use --sandbox, and name builds_dir and cache_dir with --write")
	case c.Dir != "":
	case c.Sandbox != nil:
		c.Dir, c.Sandbox.Workspace = "/tmp", "."
	default:
		c.Dir = "/"
	}
	return nil
}

// claimCheckout waits until no other job is using dir, and makes it this job's. The
// lock keeps others from looking, and must be held until this job is running.
func (h *Hook) claimCheckout(dir string) (lock *os.File, err error) {
	if err := h.checkWritable(dir); err != nil {
		return nil, err
	}
	for {
		if lock, err = os.Open(filepath.Dir(h.ownDir(h.Cmd.Name))); err != nil {
			return nil, err
		}
		var other string
		if err = unix.Flock(int(lock.Fd()), unix.LOCK_EX); err == nil {
			other, err = h.jobUsing(dir, lock)
		}
		if err == nil && other == "" {
			if err = os.Symlink(dir, h.ownDir(h.Cmd.Name)+"/checkout"); err == nil {
				return lock, nil
			}
		}
		lock.Close()
		if err != nil {
			return nil, err
		}
		h.say([]Line{{Warning, "waiting for the job " + other + ", which is using " + printable.Escape(dir) +
			`; for a checkout each, set config_exec to contain and config_args to ["ci", "gitlab", "config"]`}}, markForGitLab)
		if _, err := named.Wait(context.Background(), other); err != nil {
			if _, err := named.Stop(context.Background(), other); err != nil && !errors.Is(err, named.ErrNoWorkload) { // it has crashed
				return nil, err
			}
		}
	}
}

// jobUsing returns the job that has claimed a checkout and has not ended, or "".
func (h *Hook) jobUsing(checkout string, jobs *os.File) (string, error) {
	names, err := jobs.Readdirnames(-1)
	for _, name := range names {
		if claimed, _ := os.Readlink(h.ownDir(name) + "/checkout"); claimed != checkout {
			continue
		}
		if job, err := named.Inspect(context.Background(), name); err == nil && job.State != named.Ended {
			return name, nil
		} else if err != nil && !errors.Is(err, named.ErrNoWorkload) {
			return "", err
		}
	}
	return "", err
}

// checkWritable refuses a checkout that the job's user can neither write nor make.
// A job can set the variable that names it, so root must not make it or give it away.
func (h *Hook) checkWritable(dir string) error {
	if !h.changesUser() {
		return nil
	}
	return account.As(h.Cmd.SysProcAttr, func() error {
		for {
			err := unix.Faccessat(unix.AT_FDCWD, dir, unix.W_OK|unix.X_OK, unix.AT_EACCESS)
			if err == nil {
				return nil
			} else if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
				dir = parent
				continue
			}
			return remedy.For(fmt.Errorf("%s cannot write to %s: %w", h.User, dir, err), "give builds_dir and cache_dir to that user, with chown -R")
		}
	})
}

// abandoned reports whether the runner has finished with a job that was never cleaned up after.
func (h *Hook) abandoned(name string) bool {
	link := h.ownDir(name) + "/response"
	_, unlinked := os.Lstat(link)
	_, err := os.Stat(link)
	return unlinked == nil && errors.Is(err, fs.ErrNotExist)
}

// markForGitLab gives a line the word and the colour of the runner's own warnings and errors.
func markForGitLab(s Severity, line string) string {
	const yellow, red, reset = "\x1b[0;33m", "\x1b[31;1m", "\x1b[0;m"
	switch s {
	case Warning:
		return yellow + "WARNING: " + line + reset
	case Error:
		return red + "ERROR: " + line + reset
	default:
		return line
	}
}
