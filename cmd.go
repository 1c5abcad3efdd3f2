package contain

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/host"
	"github.com/contain/contain/internal/sandbox/profile"
	"github.com/contain/contain/internal/sandbox/protect"
	"github.com/contain/contain/internal/sys/account"
	"github.com/contain/contain/report"
)

// A Cmd is a workload being prepared or run. It cannot be used twice, and its
// fields must not change once it has been started.
type Cmd struct {
	// These fields mean what they do in [exec.Cmd].
	Path       string
	Args       []string
	Env        []string
	Dir        string
	Stdin      io.Reader
	Stdout     io.Writer
	Stderr     io.Writer
	ExtraFiles []*os.File
	Err        error

	// Variables changes Env, or the environment that a nil Env stands for.
	Variables Variables

	// SysProcAttr applies to the leader. Start refuses a setting that cannot
	// hold under a supervisor, such as Ptrace.
	SysProcAttr *syscall.SysProcAttr

	// Cancel is called when the context of [CommandContext] is done, as in
	// [exec.Cmd]. The default begins a graceful ending of the whole workload.
	// Another function need only stop the leader: the rest is ended after it.
	Cancel func() error

	// WaitDelay, if not zero, is the time after the context is done at which the
	// workload is killed, whatever its Grace. It also bounds the wait for a slow
	// Stdout or Stderr after the workload has ended; see [ErrWaitDelay].
	WaitDelay time.Duration

	// Timeout, if not zero, ends the workload that long after its start, even
	// while the calling process is stopped or stuck. See [ErrTimeout].
	Timeout time.Duration

	// IdleTimeout, if not zero, ends a workload that shows none of the activity
	// in IdleOn for that long. Waiting for a slow Stdout or Stderr is not
	// idleness. See [ErrIdle].
	IdleTimeout time.Duration

	// IdleOn is what counts as activity. Zero means [OnOutput].
	IdleOn Activity

	// Grace is the time between StopSignal and the kill. It is over as soon as
	// the last process exits. Zero means [DefaultGrace]; see also [NoGrace].
	Grace time.Duration

	// Linger is how long after the leader's exit other processes are taken to be
	// finishing rather than left over. Zero means [DefaultLinger]; see also [NoLinger].
	Linger time.Duration

	// StopSignal asks processes to exit. Nil means SIGTERM.
	StopSignal os.Signal

	// StopTarget says who gets StopSignal first.
	StopTarget StopTarget

	// Leftovers says what becomes of processes that outlive a leader that exits by itself.
	Leftovers Leftovers

	// Backend names the mechanism that holds the workload, and Start fails if
	// that cannot be had. Empty takes the first that works.
	Backend report.Backend

	// CgroupParent is the directory of a cgroup, delegated to the caller, beneath
	// which to make the workload's. Empty means the caller's own.
	CgroupParent string

	// LeasePID, if not zero, ends the workload when that process exits.
	// LeaseFile, if not nil, is a pipe or socket that ends it by reaching end of
	// file. See [ErrLeaseLost].
	LeasePID  int
	LeaseFile *os.File

	// Resources limits the workload as a whole. Start fails if any part of it
	// cannot be enforced. See [ErrOOM].
	Resources *specs.LinuxResources

	// CPUTime, if not zero, ends the workload once its processes together have
	// used that much processor time. See [ErrCPUTime].
	CPUTime time.Duration

	// Sandbox, if not nil, confines the workload's files and network, and leaves
	// it no way out. It needs Linux.
	Sandbox *Sandbox

	// Private, if not nil, gives the workload its own localhost and temporary files. It needs Linux.
	Private *Private

	// Service, if not nil, starts the command again after an exit or a change. It needs a Name.
	Service *Service

	// CI, if not nil, marks the job of a CI runner, or a step of one. Package ci sets it. It needs Linux.
	CI *CI

	// PIDNamespace gives the workload a PID namespace, so that the kernel ends it
	// even if the caller and the supervisor are killed together. It needs Linux.
	PIDNamespace bool

	// PTY gives the workload a terminal of its own. Stdin is typed into it, and
	// all that it shows goes to Stdout. If both are terminals, Stdin is put into raw
	// mode meanwhile; if only Stdin is, or under Wrapper, then only while the
	// workload has changed its own terminal's modes. Changes of size are passed on.
	PTY bool

	// KeepInputOpen has no end of file typed into that terminal when Stdin ends or
	// is nil, for a server that would take it as a request to quit.
	KeepInputOpen bool

	// TempDirEnv lists environment variables, such as TMPDIR, to be set to a new,
	// private directory with a short path. It is removed when the workload has
	// ended, also if the caller has been killed.
	TempDirEnv []string

	// TempDirLink, if not empty, is a path at which Start puts a symbolic link to
	// that directory, and which is removed with it. An empty directory at that
	// path is replaced, and hands on its group and permissions.
	TempDirLink string

	// SHA256, if not nil, is the digest that the program must have; see
	// [ErrChecksum]. On Linux and Windows the file that was read is the one that
	// is executed, even if its path is given to another meanwhile. Elsewhere, and
	// for a script on Linux, the path is looked up again after the check.
	SHA256 []byte

	// Name, if not empty, is the name under which the workload can be listed,
	// inspected and stopped by the same user's other processes: see package
	// [github.com/contain/contain/named]. If a live workload has the name,
	// Start fails with an error that matches [io/fs.ErrExist].
	Name string

	// Empty starts a workload with no command, which lasts until it is stopped,
	// times out or loses a lease. It is a job for other commands to run in, so Name
	// must be set, and Path must not. Its Process.Pid is 0. It needs Linux.
	Empty bool

	// Adopt, if not zero, is a running process of the caller's user that becomes the
	// leader, in place of a command. What it starts from then on belongs to the
	// workload. Its exit status stays unknown. Name must be set. It needs a cgroup.
	Adopt int

	// Job, if not empty, is the Name of a running workload inside which to run the
	// command: under its limits, and in its namespaces and sandbox. It needs Linux.
	//
	// Env, Dir, Grace and StopSignal are the job's unless they are set. A relative
	// Dir starts from the job's, and a Path with no slash, or one that [Command]
	// looked for, is looked for inside the job. The command is in a session of its own.
	//
	// Its ending reaches what it started, and nothing else of the job.
	// [KeepLeftovers] leaves them to the job, and their output to a writer that is no
	// file goes to the job's log. If the job ends first, the error matches [ErrLeaseLost].
	// If there is no such job, Start's matches [io/fs.ErrNotExist].
	Job string

	// Ready, if not nil, has Start wait until the workload is ready for use.
	// See [ErrNotReady].
	Ready *Readiness

	// Detach has Start release the workload once it is ready, as [Process.Release]
	// does. It runs in a session of its own, inherits no descriptor but ExtraFiles,
	// and writes to a log. Name must be set; Stdin, Stdout and Stderr must not.
	Detach bool

	// LogLimit is how many bytes of the newest output that log holds. Zero means 64 MiB.
	LogLimit int64

	// ReportPath names a file to which Result is written as JSON, and EventsPath
	// one to which events are written as they happen, one [report.Event] a line.
	// Both are completed even if the caller is killed.
	ReportPath string
	EventsPath string

	// ShowArgs puts each process's command line into Result, and into the errors
	// and files that name processes. Command lines can hold secrets.
	ShowArgs bool

	// TimelinePath names a file that shows which process ran when, and what the
	// workload used over time: a page if it ends in .html, or a Chrome trace if it
	// ends in .json. SummaryPath names one to which a summary in Markdown is
	// appended. Both are written as the report is, and fill in Result's Sampled and Top.
	TimelinePath string
	SummaryPath  string

	// BeforeStop, if not empty, is a command for /bin/sh that runs after a timeout
	// of any kind and before the stop signal, with the workload's PIDs in
	// CONTAIN_PIDS. It has the caller's environment and directory, runs outside
	// any Sandbox, and writes to Stderr. It is killed with all that it started
	// after BeforeStopTimeout, for which zero means 30 seconds. It needs Unix.
	BeforeStop        string
	BeforeStopTimeout time.Duration

	// SampledLimits lets Start succeed where the kernel cannot enforce the limits
	// on memory and processes in Resources. The workload is then watched, and
	// killed soon after it passes one. See [ErrOOM] and [ErrTooManyProcesses].
	SampledLimits bool

	// Supervisor is the path of a contain executable, of this release, to use as the supervisor.
	// Empty means the calling program.
	Supervisor string

	// Pool, if not nil, provides a supervisor that is already running.
	Pool *Pool

	// Wrapper declares that the calling process exists only to run this command,
	// and will exit after it, as "contain run" does. The process then stands in
	// for the command: it passes on signals, and no longer dies of them; it stops
	// when the leader does; it adopts and reaps orphans; it gives up the standard
	// input, standard output and inherited descriptors that it has passed on;
	// and it repairs the terminal after a kill. Like a shell, it has /bin/sh run a
	// script with no #! line. Under systemd it hands the service's sockets, watchdog
	// and notifications on, and may move itself within the service's cgroup to make
	// room for limits. A Wrapper cannot have a Pool.
	Wrapper bool

	// Process is set once Start has succeeded.
	Process *Process

	// ProcessState is set by Wait, if the leader's end was seen.
	ProcessState *ProcessState

	// Result is set by Wait, and by a Start that fails.
	Result *Result

	ctx              context.Context
	lookup           lookup
	user             *account.Account // from SetUser
	canceled         chan error       // has the error for a workload that ctx ended, once the run is over
	started, waited  bool
	restart          *restart    // nil unless it came from RestartCommand
	childEnds, pipes []io.Closer // of StdinPipe and its like: closed after Start, and after Wait
	stdout, stderr   captured    // what Output and CombinedOutput collect
}

// Variables are changes to a workload's environment. Removals come first, so Set always wins.
type Variables struct {
	// Clear removes every variable but those of [Cmd.SetUser].
	Clear bool
	// Unset removes those whose names match these patterns of [path.Match].
	Unset []string
	// Files are .env files of up to 128 KiB, whose variables are set next. Their values are never stored.
	Files []string
	// Verbatim reads Files as foreman does. A value is the rest of its line, with no $NAME and
	// no comment, less any quotes around it. A line that does not begin with NAME= is passed over.
	Verbatim bool
	// Set has NAME=VALUE, or a bare NAME for the caller's value if there is one. Unlike
	// a value in Env, one that is given here is stored for [RestartCommand] with the arguments.
	Set []string
}

func (v Variables) none() bool { return !v.Clear && len(v.Unset)+len(v.Files)+len(v.Set) == 0 }

// Result says how a workload ended, what it used and what was guaranteed.
type Result = report.Report

// Command returns a Cmd that runs the named program, found as by [exec.Command].
func Command(name string, arg ...string) *Cmd {
	found := exec.Command(name, arg...)
	return &Cmd{Path: found.Path, Args: found.Args, Err: found.Err, lookup: lookup{name, found.Path}}
}

// CommandContext is like [Command], and ends the workload when ctx is done.
func CommandContext(ctx context.Context, name string, arg ...string) *Cmd {
	if ctx == nil {
		panic("nil Context")
	}
	c := Command(name, arg...)
	c.ctx = ctx
	c.Cancel = func() error { return c.Process.Stop() }
	return c
}

// LookPath is [exec.LookPath].
func LookPath(file string) (string, error) { return exec.LookPath(file) }

// String describes the command for debugging. It is not fit for a shell.
func (c *Cmd) String() string {
	if c.Err != nil {
		return strings.Join(c.Args, " ")
	}
	return strings.Join(append([]string{c.Path}, c.argv()[1:]...), " ")
}

// SetUser has the workload run as the user with that name or number, in that user's
// groups, as the system knows them from its files or a directory such as LDAP.
// So do its readiness command and, if it is a job, the commands in it. BeforeStop does not.
//
// It sets SysProcAttr.Credential. In Env, or the environment that a nil Env stands for,
// it sets HOME, USER, LOGNAME and SHELL, and removes the XDG variables that name the
// caller's own directories. Call it after setting those two fields.
//
// Only root can name another user. On Windows the error matches [errors.ErrUnsupported].
func (c *Cmd) SetUser(name string) error {
	sys := *cmp.Or(c.SysProcAttr, &syscall.SysProcAttr{})
	user, err := account.Assign(&sys, name)
	if err != nil {
		return fmt.Errorf("contain: cannot run as %q: %w", name, err)
	}
	c.SysProcAttr, c.user = &sys, user
	if c.Env != nil {
		c.Env = user.Environ(c.Env)
	}
	return nil
}

// Environ returns a copy of the environment in which the command would run. It
// asks a Job for its own, which is empty if that is not running.
func (c *Cmd) Environ() []string {
	env, _ := c.environ() // Start has the error
	return env
}

func (c *Cmd) environ() (config.Env, error) { return c.Variables.apply(c.baseEnv()) }

// baseEnv is the environment that Variables changes.
func (c *Cmd) baseEnv() config.Env {
	env := (&exec.Cmd{Env: c.Env, Dir: c.Dir, SysProcAttr: c.SysProcAttr}).Environ()
	switch {
	case c.Variables.Clear:
		env = []string{}
	case c.Env != nil:
	case c.Job != "":
		env = host.JobEnviron(c.context(), c.Job)
	case c.Sandbox != nil && c.Sandbox.Profile != "":
		env = protect.Filter(env, profile.Passed())
	case c.Sandbox != nil:
		env = protect.Filter(env, nil)
	}
	if c.user != nil && (c.Env == nil || c.Variables.Clear) {
		env = c.user.Environ(env)
	}
	return env
}

func (c *Cmd) argv() []string {
	if len(c.Args) > 0 {
		return c.Args
	}
	return []string{c.Path}
}
