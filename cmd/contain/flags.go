package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
	"github.com/contain/contain/report"
)

// A workload is a command and the flags that describe it.
type workload struct {
	cmd   *contain.Cmd
	flags *pflag.FlagSet
	quiet bool

	environment environment
	// defaultProfile is the sandbox of a command that must have one, if no flag chooses.
	defaultProfile string

	checks     []func() error          // run after parsing, to finish the Cmd
	afterwards []func(*contain.Result) // run when "contain run" has a result
}

// defineWorkload declares the flags of any command that starts a workload.
func defineWorkload(flags *pflag.FlagSet) *workload {
	w := &workload{cmd: &contain.Cmd{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}, flags: flags}
	w.defineEnvironment()
	w.defineEnding()
	w.defineOwnership()
	w.defineLimits()
	w.defineOutput()
	w.defineDiagnosis()
	define(flags, &w.cmd.Name, nonEmpty("a name"), "name", "let ps, stop and the other commands find it as `NAME`")
	w.defineSandbox()
	return w
}

func (w *workload) defineEnding() {
	c := w.cmd
	define(w.flags, &c.Timeout, parseDuration, "timeout", "end the command after `DURATION`; 0 is never")
	define(w.flags, &c.IdleTimeout, parseDuration, "idle-timeout", "end it after `DURATION` with no activity")
	define(w.flags, &c.IdleOn, parseActivity, "idle-on", "`LIST` of what counts as activity: output, cpu, io (default output)")
	suggest(w.flags, "idle-on", namesOf(activities))
	define(w.flags, &c.Grace, zeroMeans(contain.NoGrace), "grace", "wait `DURATION` between the stop signal and the kill; 0 kills at once (default 5s)")
	define(w.flags, &c.Linger, zeroMeans(contain.NoLinger), "linger", "give other processes `DURATION` to finish after the command exits (default 250ms)")
	define(w.flags, &c.StopSignal, parseSignal, "stop-signal", "ask processes to exit with `SIGNAL` (default TERM)")
	defineChoice(w.flags, &c.StopTarget, []choice[contain.StopTarget]{{"all", contain.StopAll}, {"leader", contain.StopLeader}, {"others", contain.StopOthers}},
		"stop-target", "`WHO` gets the stop signal first: all, leader or, with start --adopt, others (default all)")
	w.checks = append(w.checks, func() error {
		if w.flags.Changed("idle-on") && !w.flags.Changed("idle-timeout") {
			return errors.New("--idle-on has no effect without --idle-timeout")
		}
		return nil
	})
}

func (w *workload) defineOwnership() {
	c := w.cmd
	defineChoice(w.flags, &c.Leftovers, []choice[contain.Leftovers]{
		{"kill", contain.KillLeftovers}, {"fail", contain.FailLeftovers}, {"wait", contain.WaitLeftovers}, {"keep", contain.KeepLeftovers},
	}, "leftovers", "`POLICY` for processes that outlive the command: kill, fail, wait or keep (default kill)")
	defineChoice(w.flags, &c.Backend, []choice[report.Backend]{
		{"auto", ""}, {"cgroup", report.Cgroup}, {"systemd", report.Systemd}, {"subreaper", report.Subreaper}, {"pgroup", report.Pgroup}, {"job", report.Job},
	}, "backend", "hold the processes with `NAME`: auto, cgroup, systemd, subreaper, pgroup or job (default auto)")
	define(w.flags, &c.CgroupParent, parsePath, "cgroup-parent", "make the command's cgroup beneath `DIR`")
	define(w.flags, &c.LeasePID, parsePID, "lease-pid", "end the command when process `PID` exits")
	define(w.flags, &c.LeaseFile, parseDescriptor, "lease-fd", "end it when the pipe or socket `FD` reaches end of file")
}

func (w *workload) defineOutput() {
	define(w.flags, &w.cmd.ReportPath, parsePath, "report", "write a JSON report to `FILE`")
	define(w.flags, &w.cmd.EventsPath, parsePath, "events", "write JSON events to `FILE` as they happen")
	w.flags.BoolVar(&w.cmd.PTY, "pty", false, "give the command a terminal of its own")
	w.flags.BoolVar(&w.cmd.KeepInputOpen, "keep-input-open", false, "with --pty, do not pass on the end of the input, on which some servers quit")
	w.checks = append(w.checks, func() error {
		if w.cmd.KeepInputOpen && !w.cmd.PTY {
			return errors.New("--keep-input-open has no effect without --pty")
		}
		return nil
	})
}

// complete finishes the Cmd once the flags have been parsed.
func (w *workload) complete(args []string) error {
	if err := cmp.Or(w.setCommand(args), w.applyEnvironment()); err != nil {
		return err
	}
	for _, check := range w.checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

// setCommand names the program, which is looked for later.
func (w *workload) setCommand(args []string) error {
	switch c := w.cmd; {
	case (c.Empty || c.Adopt != 0) && len(args) > 0:
		return errors.New("--empty and --adopt take no command; run one with contain exec")
	case c.Empty || c.Adopt != 0:
	case len(args) == 0:
		return errors.New("no command was given; see: contain help " + w.flags.Name())
	default:
		c.Args, c.Path = args, args[0]
	}
	return nil
}

func (w *workload) applyEnvironment() error {
	for _, d := range []struct{ variable, flag string }{
		{"CONTAIN_GRACE", "grace"}, {"CONTAIN_BACKEND", "backend"}, {"CONTAIN_CGROUP_PARENT", "cgroup-parent"},
	} {
		text := os.Getenv(d.variable)
		// A default parent does not stand in the way of a back end that has no use for one.
		moot := d.flag == "cgroup-parent" && w.cmd.Backend != "" && w.cmd.Backend != report.Cgroup
		if text == "" || moot || w.cmd.Job != "" || w.flags.Changed(d.flag) {
			continue
		}
		if err := w.flags.Lookup(d.flag).Value.Set(text); err != nil {
			return fmt.Errorf("%s=%q: %w", d.variable, text, err)
		}
	}
	return nil
}

// newFlags returns an empty set whose flags keep their order.
func newFlags(command string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(command, pflag.ContinueOnError)
	flags.SortFlags = false
	return flags
}

// offer gives a command the workload's flags, but for those that mean nothing to it.
func (w *workload) offer(flags *pflag.FlagSet, but ...string) {
	w.flags.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(but, flag.Name) {
			flags.AddFlag(flag)
		}
	})
}
