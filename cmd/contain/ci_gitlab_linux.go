package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/diagnose/history"
	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/internal/sys/account"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// lastStage is the last whose output the runner puts into the job's log.
const lastStage = "cleanup_file_variables"

// gitlabConfig has the runner put its own ID and the job's slot into the path of each checkout.
const gitlabConfig = `{"builds_dir_is_shared":true,"driver":{"name":"contain"}}`

// gitlab is the programs of a custom executor. Each must exit with one of the
// runner's own two statuses if it fails.
func (r *runner) gitlab(args []string) (status, error) {
	arity := map[string]int{"config": 1, "prepare": 1, "run": 3, "cleanup": 1}
	if len(args) == 0 || len(args) != arity[args[0]] {
		return 0, errors.New("ci gitlab takes config, prepare, run SCRIPT STAGE or cleanup; see: contain help ci")
	}
	if args[0] == "config" {
		_, err := fmt.Println(gitlabConfig)
		return 0, err
	}
	response := os.Getenv("JOB_RESPONSE_FILE") // unlike CUSTOM_ENV_*, out of the job's reach
	name, err := gitlabJob(response)
	var s status
	switch {
	case err != nil:
	case args[0] == "prepare":
		err = r.prepare(name, response)
	case args[0] == "run":
		s, err = r.runStage(name, args[1], args[2])
	default:
		err = r.cleanUp(name)
	}
	if err != nil {
		complain(err.Error())
		return runnerStatus("SYSTEM_FAILURE_EXIT_CODE"), nil
	} else if s == 0 {
		return 0, nil
	}
	if file := os.Getenv("BUILD_EXIT_CODE_FILE"); file != "" {
		_ = os.WriteFile(file, []byte(strconv.Itoa(int(s.code()))), 0o600) // the job has failed either way
	}
	return runnerStatus("BUILD_FAILURE_EXIT_CODE"), nil
}

func runnerStatus(variable string) status {
	n, _ := strconv.ParseUint(os.Getenv(variable), 10, 8)
	return cmp.Or(status(n), statusFailed)
}

// gitlabJob names the workload. Two servers can give out one ID, but no two jobs share the file.
func gitlabJob(response string) (string, error) {
	if response == "" {
		return "", errors.New("ci gitlab must be run by GitLab's custom executor, and JOB_RESPONSE_FILE is not set")
	}
	var job struct {
		ID uint64 `json:"id"`
	}
	data, err := os.ReadFile(response)
	if err != nil {
		return "", err
	}
	if json.Unmarshal(data, &job) != nil || job.ID == 0 { // the error could quote a secret
		return "", errors.New("JOB_RESPONSE_FILE holds no job's ID")
	}
	return fmt.Sprintf("gitlab-%d-%s", job.ID, digest(response)), nil
}

func (r *runner) prepare(name, response string) error {
	c := r.Cmd
	c.Empty, c.LeasePID = true, cmp.Or(c.LeasePID, os.Getppid())
	c.Env = slices.DeleteFunc(c.Env, func(entry string) bool { // each script sets the job's variables itself
		return strings.HasPrefix(entry, "CUSTOM_ENV_") || strings.HasPrefix(entry, "JOB_RESPONSE_FILE=")
	})
	if _, err := named.Stop(context.Background(), name); err != nil && !errors.Is(err, named.ErrNoWorkload) { // the runner tries three times
		return err
	}
	if err := r.begin(name, nil); err != nil {
		return err
	}
	if err := os.Symlink(response, r.ownDir(name)+"/response"); err != nil {
		return err
	}
	if checkout := os.Getenv("CUSTOM_ENV_CI_PROJECT_DIR"); checkout != "" {
		lock, err := r.claimCheckout(filepath.Clean(checkout))
		if err != nil {
			return err
		}
		defer lock.Close()
	}
	if err := r.leaveRunnersDirectory(); err != nil {
		return err
	}
	if r.detach() != 0 {
		return errors.New("the job could not be started")
	}
	return nil
}

// leaveRunnersDirectory gives a job with another user other places than the runner's
// private directory, which it would have as its working directory and as TMPDIR.
func (r *runner) leaveRunnersDirectory() error {
	c := r.Cmd
	if !r.changesUser() {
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
func (r *runner) claimCheckout(dir string) (lock *os.File, err error) {
	if err := r.checkWritable(dir); err != nil {
		return nil, err
	}
	for {
		if lock, err = os.Open(filepath.Dir(r.ownDir(r.Name))); err != nil {
			return nil, err
		}
		var other string
		if err = unix.Flock(int(lock.Fd()), unix.LOCK_EX); err == nil {
			other, err = r.jobUsing(dir, lock)
		}
		if err == nil && other == "" {
			if err = os.Symlink(dir, r.ownDir(r.Name)+"/checkout"); err == nil {
				return lock, nil
			}
		}
		lock.Close()
		if err != nil {
			return nil, err
		}
		sayAccount([]remark{{warning, "waiting for the job " + other + ", which is using " + dir +
			`; for a checkout each, set config_exec to contain and config_args to ["ci", "gitlab", "config"]`}}, markForGitLab)
		if _, err := named.Wait(context.Background(), other); err != nil {
			if _, err := named.Stop(context.Background(), other); err != nil && !errors.Is(err, named.ErrNoWorkload) { // it has crashed
				return nil, err
			}
		}
	}
}

// jobUsing returns the job that has claimed a checkout and has not ended, or "".
func (r *runner) jobUsing(checkout string, jobs *os.File) (string, error) {
	names, err := jobs.Readdirnames(-1)
	for _, name := range names {
		if claimed, _ := os.Readlink(r.ownDir(name) + "/checkout"); claimed != checkout {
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
func (r *runner) checkWritable(dir string) error {
	if !r.changesUser() {
		return nil
	}
	return account.As(r.SysProcAttr, func() error {
		for {
			err := unix.Faccessat(unix.AT_FDCWD, dir, unix.W_OK|unix.X_OK, unix.AT_EACCESS)
			if err == nil {
				return nil
			} else if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
				dir = parent
				continue
			}
			return remedy.For(fmt.Errorf("%s cannot write to %s: %w", r.User, dir, err), "give builds_dir and cache_dir to that user, with chown -R")
		}
	})
}

// abandoned reports whether the runner has finished with a job that was never cleaned up after.
func (r *runner) abandoned(name string) bool {
	link := r.ownDir(name) + "/response"
	_, unlinked := os.Lstat(link)
	_, err := os.Stat(link)
	return unlinked == nil && errors.Is(err, fs.ErrNotExist)
}

func (r *runner) runStage(name, script, stage string) (s status, err error) {
	input, err := os.Open(script)
	if err != nil {
		return 0, err
	}
	defer input.Close()
	// The runner waits for the end of its pipes, so what a stage leaves running must not get them.
	c := &contain.Cmd{
		Job: name, Path: "bash", Args: []string{"bash", "-l"}, Leftovers: contain.KeepLeftovers, Linger: contain.NoLinger, Wrapper: true,
		Stdin: input, Stdout: struct{ io.Writer }{os.Stdout}, Stderr: struct{ io.Writer }{os.Stderr},
	}
	if user := r.User; user != "" { // without it, the stage has the user that prepare was given
		if err := c.SetUser(user); err != nil {
			return 0, err
		}
	}
	err = c.Run()
	s = exitStatus(c, err)
	job, _ := named.Inspect(context.Background(), name) // if there is none, the stage has said so
	if job.State == named.Stopping {
		job, _ = named.Wait(context.Background(), name)
	}
	switch {
	case job.Report != nil && cutShort(job.Report):
		if c.Result.Reason == report.StartFailed {
			complain("this stage was not run, since the job " + history.Ending(job.Report))
		}
		return cmp.Or(reportStatus(job.Report), statusFailed), r.cleanUp(name)
	case isFailure(c.Result, err):
		return 0, errors.New(explain(c, err))
	}
	if stage == lastStage {
		return s, r.cleanUp(name)
	}
	return s, nil
}

// cleanUp ends the job, and gives its account unless an earlier call has.
func (r *runner) cleanUp(name string) error {
	job, err := named.Stop(context.Background(), name)
	if errors.Is(err, named.ErrNoWorkload) { // prepare may have got part of the way
		return scratch.Remove(r.ownDir(name))
	}
	if _, done := os.Stat(r.ownDir(name)); done == nil && job.Report != nil {
		if job.Report.Reason == report.Canceled { // which is how every job that runs its course ends
			job.Report.Reason = report.Exit
		}
		sayAccount(accountOf(job.Report), markForGitLab)
	}
	return errors.Join(err, scratch.Remove(r.ownDir(name)))
}

// markForGitLab gives a line the word and the colour of the runner's own warnings and errors.
func markForGitLab(s severity, line string) string {
	const yellow, red, reset = "\x1b[0;33m", "\x1b[31;1m", "\x1b[0;m"
	switch s {
	case warning:
		return yellow + "WARNING: " + line + reset
	case failure:
		return red + "ERROR: " + line + reset
	default:
		return line
	}
}
