//go:build unix

package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/host"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/sys/terminal"
	"github.com/contain/contain/report"
)

const (
	firstDelay = 100 * time.Millisecond // which doubles after each short run
	shortRun   = 10 * time.Second
	crashLoop  = 6 // short runs in a row

	statusLeftovers = 123 // as contain's own, under --leftovers fail
)

func init() { helper.Enter(config.ServiceRole, lead) }

// A service belongs to the goroutine in its loop.
type service struct {
	command config.Config
	policy  config.RestartPolicy
	changes <-chan change // nil unless it watches
	stop    chan os.Signal
	others  chan os.Signal
	starved chan os.Signal // the command has run out of memory
	memory  uint64

	stopped bool
	short   int // runs in a row
}

func lead() error {
	helper.SetTitle(config.ServiceRole)
	var run config.ServiceRun
	if len(os.Args) < 4 || json.Unmarshal([]byte(os.Args[1]), &run) != nil || run.Patterns < 0 || len(os.Args) < 4+run.Patterns {
		return errors.New("its arguments are not those of this version")
	}
	patterns, command := os.Args[2:2+run.Patterns], os.Args[2+run.Patterns:]
	s := &service{policy: run.Restart, stop: make(chan os.Signal, 1), others: make(chan os.Signal, 16)}
	s.starved, s.memory = make(chan os.Signal, 1), run.Memory
	s.command = config.Config{
		Path: command[0], Args: command[1:], Env: append(os.Environ(), run.Runtime...), Ending: run.Ending,
		Streams: config.Streams{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr},
	}
	if runtime.GOOS == "linux" { // the outer workload has the cgroup
		s.command.Backend = report.Subreaper
	}
	signal.Notify(s.stop, syscall.SIGTERM)
	signal.Notify(s.starved, signals.Number(config.OutOfMemory))
	signal.Notify(s.others, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH)
	if len(patterns) > 0 {
		var err error
		if s.changes, err = watch(patterns); err != nil {
			return err
		}
	}
	last, err := s.loop()
	if err != nil {
		return err
	} else if s.leaked(last) {
		syscall.Exit(statusLeftovers)
	}
	exitAs(last)
	return nil
}

// loop returns the last run's report.
func (s *service) loop() (*report.Report, error) {
	for {
		began := time.Now()
		result, changed := s.run()
		if changed != nil && changed.err != nil {
			return nil, changed.err
		}
		if s.short++; changed != nil || time.Since(began) >= shortRun {
			s.short = 0
		}
		var delay <-chan time.Time
		switch again := s.policy == config.RestartAlways || (s.policy == config.RestartOnFailure && !s.succeeded(result)); {
		case s.stopped:
			return result, nil
		case result.SurvivorCount > 0:
			return nil, fmt.Errorf("cannot restart, since these could not be killed: %s", printable.List(result.Survivors, result.SurvivorCount))
		case changed != nil:
			continue
		case again && s.short < crashLoop:
			wait := firstDelay << max(s.short-1, 0)
			say("%s; starting it again in %v", s.ending(result), wait)
			delay = time.After(wait)
		case again:
			say("%s; giving up%s, after %d short runs in a row", s.ending(result), s.untilChange(), s.short)
		case s.changes != nil:
			say("%s; waiting for a change", s.ending(result))
		}
		if delay == nil && s.changes == nil {
			return result, nil
		}
		select {
		case <-delay:
		case <-s.stop:
			return result, nil
		case c := <-s.changes:
			if c.err != nil {
				return nil, c.err
			}
			s.short = 0
			tell(c)
		}
	}
}

// run runs the command once. If it was ended for a change, that is returned too.
func (s *service) run() (_ *report.Report, changed *change) {
	for len(s.others) > 0 { // which were meant for the last run
		<-s.others
	}
	for len(s.starved) > 0 {
		<-s.starved
	}
	command, restore := s.command, exposeToKills(s.memory)
	session, result, _ := host.Start(context.Background(), &command, host.Caller{}) // the result has the error
	restore()
	if session == nil {
		return result, nil
	}
	done := make(chan *report.Report, 1)
	go func() { done <- new(session.Wait().Report) }()
	for starved := false; ; {
		// A request fails only if the run has just ended.
		select {
		case result := <-done:
			s.stopped = s.stopped || len(s.stop) > 0
			if starved || s.hearsOfStarving(result) {
				result.Reason, result.ExitCode, result.Signal = report.OOM, nil, new(signals.Name(syscall.SIGKILL))
			}
			return result, changed
		case <-s.starved: // the kernel has killed one process, and the rest are of no use without it
			starved = true
			_ = session.Kill()
		case <-s.stop:
			if !s.stopped && changed == nil {
				_ = session.Stop(0)
			}
			s.stopped = true
		case c := <-s.changes:
			if !s.stopped && changed == nil {
				tell(c)
				_ = session.Stop(0)
			}
			if changed == nil || c.err != nil {
				changed = &c
			}
		case sig := <-s.others:
			if !fromTerminal(sig) {
				_ = session.Signal(sig.(syscall.Signal)) //nolint:forcetypeassert // as all are
			}
		}
	}
}

// hearsOfStarving waits a little for that news, which a run that the kernel killed can outrun.
func (s *service) hearsOfStarving(r *report.Report) bool {
	const patience = 250 * time.Millisecond
	killed := r.Signal != nil && *r.Signal == signals.Name(syscall.SIGKILL) || r.ExitCode != nil && *r.ExitCode == 128+int(syscall.SIGKILL)
	if !killed || r.Reason == report.Canceled {
		return len(s.starved) > 0
	}
	select {
	case <-s.starved:
		return true
	case <-time.After(patience):
		return false
	}
}

// fromTerminal reports whether the command has had sig too, as one of the terminal's foreground.
func fromTerminal(sig os.Signal) bool {
	return terminal.Is(os.Stdin) && (sig == syscall.SIGINT || sig == syscall.SIGQUIT || sig == syscall.SIGWINCH)
}

func (s *service) succeeded(r *report.Report) bool {
	return exitedWell(r) && !s.leaked(r)
}

// leaked reports whether a run failed only by leaving processes behind.
func (s *service) leaked(r *report.Report) bool {
	return exitedWell(r) && s.command.Ending.Leftovers == config.Fail && r.LeftoverCount > 0
}

func exitedWell(r *report.Report) bool {
	return r.Reason == report.Exit && r.ExitCode != nil && *r.ExitCode == 0
}

func (s *service) untilChange() string {
	if s.changes == nil {
		return ""
	}
	return " until a file changes"
}

func tell(c change) {
	if c.err == nil {
		say("restarts, because %s has changed", printable.Escape(c.path))
	}
}

// say does not name the program, which is often just a shell.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "contain: the command", fmt.Sprintf(format, args...))
}

func (s *service) ending(r *report.Report) string {
	switch {
	case s.leaked(r):
		return "left behind " + printable.List(r.Leftovers, r.LeftoverCount)
	case r.Reason == report.OOM:
		return "ran out of memory"
	case r.Signal != nil:
		return "died of " + *r.Signal
	case r.ExitCode != nil:
		return fmt.Sprintf("exited with status %d", *r.ExitCode)
	case r.Error != nil:
		return "failed: " + printable.Escape(*r.Error)
	}
	return "ended"
}

// exitAs ends this process as the command ended, so that the outer workload's report says that.
func exitAs(r *report.Report) {
	if r.ExitCode != nil {
		syscall.Exit(*r.ExitCode)
	} else if r.Signal != nil {
		sig := signals.Number(*r.Signal)
		signals.Raise(sig)
		syscall.Exit(128 + int(sig))
	}
	syscall.Exit(125)
}
