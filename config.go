package contain

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/host"
	"github.com/contain/contain/internal/sys/account"
	"github.com/contain/contain/internal/sys/glob"
)

// A Cmd has as many flat fields as it will ever have. A new setting goes into one of its
// groups, which convert to those of a Config whole. Only a path needs a line here, in makeAbsolute.

// config is the Cmd as the one description that the rest of the package works from.
func (c *Cmd) config() (*config.Config, error) {
	k := &config.Config{
		Path: c.Path, Args: c.argv(), Dir: c.Dir, Sys: c.SysProcAttr, ExtraFiles: c.ExtraFiles, SHA256: c.SHA256,
		Streams: config.Streams{Stdin: c.Stdin, Stdout: markPrompt(c.Stdout), Stderr: markPrompt(c.Stderr), WaitDelay: c.WaitDelay},
		Empty:   c.Empty, Adopt: c.Adopt, Name: c.Name, Detach: c.Detach, LogLimit: c.LogLimit, Ready: c.Ready.config(),
		Timeout: c.Timeout, CPUTime: c.CPUTime, LeasePID: c.LeasePID, LeaseFile: c.LeaseFile, BeforeStop: c.BeforeStop,
		Idle: config.Idle{Timeout: c.IdleTimeout, On: config.Activity(c.IdleOn)},
		Ending: config.Ending{
			Grace: max(0, cmp.Or(c.Grace, DefaultGrace)), Linger: max(0, cmp.Or(c.Linger, DefaultLinger)), StopSignal: syscall.SIGTERM,
			StopTarget: config.StopTarget(c.StopTarget), Leftovers: config.Leftovers(c.Leftovers), BeforeStop: c.BeforeStopTimeout,
		},
		Backend: c.Backend, CgroupParent: c.CgroupParent, Resources: c.Resources, SampledLimits: c.SampledLimits, PIDNamespace: c.PIDNamespace,
		PTY: c.PTY, KeepInputOpen: c.KeepInputOpen, TempDirEnv: c.TempDirEnv, TempDirLink: c.TempDirLink,
		ReportPath: c.ReportPath, EventsPath: c.EventsPath, TimelinePath: c.TimelinePath, SummaryPath: c.SummaryPath, ShowArgs: c.ShowArgs,
		Supervisor: c.Supervisor, Wrapper: c.Wrapper, Pooled: c.Pool != nil, Restart: c.restart != nil,
	}
	if c.StopSignal != nil {
		k.Ending.StopSignal, _ = c.StopSignal.(syscall.Signal) // 0 is refused
	}
	if c.CI != nil {
		k.Ending.CI, k.Ending.WrapUp = true, c.CI.WrapUp
	}
	if c.IdleTimeout != 0 {
		k.Idle.On = cmp.Or(k.Idle.On, config.Output)
	}
	if c.BeforeStop != "" {
		k.Ending.BeforeStop = cmp.Or(c.BeforeStopTimeout, config.DefaultBeforeStop)
	}
	if c.Sandbox != nil {
		k.Sandbox = new(config.Sandbox(*c.Sandbox))
	}
	if c.Private != nil {
		k.Private = new(config.Private(*c.Private))
	}
	if c.user != nil {
		k.User = c.user.Name
	}
	if k.Commandless() {
		k.Args = c.Args
	}
	if c.Job != "" {
		k.Job = &config.Job{Name: c.Job, Env: c.Env == nil && c.user == nil && c.Variables.none(), Grace: c.Grace == 0, StopSignal: c.StopSignal == nil}
	}
	if c.searchesJob() {
		k.Path = c.lookup.name
	}
	if c.Service != nil && (c.Service.Restart != RestartNever || len(c.Service.Watch) > 0) {
		k.Service = new(config.Service(*c.Service))
	}
	var unread error
	if k.Job == nil || !k.Job.Env {
		k.Env, unread = c.environ()
	}
	k.Variables = c.storedVariables(k.Env)
	return k, cmp.Or(c.checkCommand(), unread, makeAbsolute(k))
}

// Validate returns the error that Start would for settings that are malformed or contradict
// each other. It starts nothing, and so does not find what this machine lacks.
func (c *Cmd) Validate() error {
	k, err := c.config()
	return cmp.Or(k.Validate(), err)
}

// commandFor is the inverse of config, but for the environment.
func commandFor(k *config.Config) *Cmd {
	c := &Cmd{
		Path: k.Path, Args: k.Args, Dir: cmp.Or(k.Dir, k.From), SysProcAttr: k.Sys, SHA256: k.SHA256,
		Empty: k.Empty, Name: k.Name, Detach: k.Detach, LogLimit: k.LogLimit, Ready: readinessFor(k.Ready),
		Timeout: k.Timeout, CPUTime: k.CPUTime, LeasePID: k.LeasePID, BeforeStop: k.BeforeStop, BeforeStopTimeout: k.Ending.BeforeStop,
		IdleTimeout: k.Idle.Timeout, IdleOn: Activity(k.Idle.On),
		Grace: cmp.Or(k.Ending.Grace, NoGrace), Linger: cmp.Or(k.Ending.Linger, NoLinger), StopSignal: k.Ending.StopSignal,
		StopTarget: StopTarget(k.Ending.StopTarget), Leftovers: Leftovers(k.Ending.Leftovers),
		Backend: k.Backend, CgroupParent: k.CgroupParent, Resources: k.Resources, SampledLimits: k.SampledLimits, PIDNamespace: k.PIDNamespace,
		PTY: k.PTY, KeepInputOpen: k.KeepInputOpen, TempDirEnv: k.TempDirEnv, TempDirLink: k.TempDirLink,
		ReportPath: k.ReportPath, EventsPath: k.EventsPath, TimelinePath: k.TimelinePath, SummaryPath: k.SummaryPath, ShowArgs: k.ShowArgs,
		Supervisor: k.Supervisor,
	}
	if k.Ending.CI {
		c.CI = &CI{WrapUp: k.Ending.WrapUp}
	}
	if k.Sandbox != nil {
		c.Sandbox = new(Sandbox(*k.Sandbox))
	}
	if k.Private != nil {
		c.Private = new(Private(*k.Private))
	}
	if k.Service != nil {
		c.Service = new(Service(*k.Service))
	}
	return c
}

// checkCommand checks what os/exec does, in its order.
func (c *Cmd) checkCommand() error {
	switch {
	case c.Path == "" && c.Err == nil && !c.commandless():
		return errNoCommand
	case c.Err != nil && !c.searchesJob():
		return c.Err
	case c.Cancel != nil && c.ctx == nil:
		return errNoContext
	case c.context().Err() != nil:
		return host.ContextErr(c.ctx)
	case slices.ContainsFunc(slices.Concat(c.Env, c.Variables.Set), func(entry string) bool { return strings.ContainsRune(entry, 0) }):
		return errors.New("exec: environment variable contains NUL")
	case c.Dir == "" || c.Job != "":
		return nil
	}
	if _, err := os.Stat(c.Dir); err != nil {
		return &fs.PathError{Op: "chdir", Path: c.Dir, Err: errors.Unwrap(err)}
	} else if c.restart != nil { // the first run may have inherited a directory that its user cannot enter
		return nil
	}
	return account.CheckEnter(c.SysProcAttr, c.Dir)
}

// lookup is what [Command] was asked for, and what it found.
type lookup struct{ name, path string }

func (c *Cmd) commandless() bool { return c.Empty || c.Adopt != 0 }

// searchesJob reports whether Path and Err come from a search that the job must do again.
func (c *Cmd) searchesJob() bool {
	_, notFound := errors.AsType[*exec.Error](c.Err)
	return c.Job != "" && c.lookup.name != "" && c.Path == c.lookup.path && !strings.Contains(c.lookup.name, "/") && (c.Err == nil || notFound)
}

// makeAbsolute spells k's paths so that they name the same files from any directory.
func makeAbsolute(k *config.Config) (err error) {
	here := sync.OnceValue(func() (dir string) {
		dir, err = os.Getwd()
		return dir
	})
	absolute := func(path string) string {
		switch {
		case path == "" || filepath.IsAbs(path) || path[0] == '/':
			return path
		case runtime.GOOS == "windows":
			path, err = filepath.Abs(path)
			return path
		case path == ".":
			return here()
		}
		return strings.TrimSuffix(here(), "/") + "/" + path // Join would drop a "..", which after a link leads elsewhere
	}
	paths := []*string{&k.ReportPath, &k.EventsPath, &k.TimelinePath, &k.SummaryPath, &k.TempDirLink, &k.CgroupParent, &k.Supervisor}
	if k.Job == nil && !hasOwnRoot(k.Sys) {
		paths = append(paths, &k.Dir)
	}
	if s := k.Sandbox; s != nil {
		paths = append(paths, &s.Workspace)
		s.Read, s.Write = slices.Clone(s.Read), slices.Clone(s.Write)
		for _, list := range [][]string{s.Read, s.Write} {
			for i := range list {
				paths = append(paths, &list[i])
			}
		}
		s.DenyWrite, s.Hide = absolutePatterns(s.DenyWrite, here), absolutePatterns(s.Hide, here)
	}
	if p := k.Private; p != nil {
		p.Share = slices.Clone(p.Share)
		for i := range p.Share {
			paths = append(paths, &p.Share[i])
		}
	}
	if k.Service != nil {
		k.Service.Watch = absolutePatterns(k.Service.Watch, here)
	}
	k.Variables.Files = slices.Clone(k.Variables.Files)
	for i := range k.Variables.Files {
		paths = append(paths, &k.Variables.Files[i])
	}
	for _, path := range paths {
		*path = absolute(*path)
	}
	if k.BeforeStop != "" || (k.Detach && k.Dir == "") {
		k.From = here()
	}
	if err != nil {
		return fmt.Errorf("contain: the working directory: %w", err)
	}
	return nil
}

func hasOwnRoot(sys *syscall.SysProcAttr) bool {
	if sys == nil {
		return false
	}
	root := reflect.ValueOf(*sys).FieldByName("Chroot") // which Windows lacks
	return root.IsValid() && root.String() != ""
}

// absolutePatterns keeps the name of the directory from being taken for part of a pattern.
func absolutePatterns(patterns []string, here func() string) (all []string) {
	for _, pattern := range patterns {
		if pattern == "" || pattern[0] == '/' {
			all = append(all, pattern)
			continue
		}
		dir := glob.Quote(strings.TrimSuffix(here(), "/")) + "/"
		if _, err := os.Lstat(pattern); err == nil && glob.IsPattern(pattern) { // a name such as app/[id] also stands for itself
			if all = append(all, dir+glob.Quote(pattern)); glob.Check(pattern) != nil {
				continue
			}
		}
		all = append(all, dir+pattern)
	}
	return all
}
