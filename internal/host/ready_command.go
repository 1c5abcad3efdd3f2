package host

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/host/stdio"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// planReadyCommand has each attempt run as a workload of its own or, beside a
// sandbox, inside that: it must see the same loopback, and must not be a way out.
func (p *plan) planReadyCommand(script string) error {
	if script == "" {
		return nil
	}
	spec := Spec{Start: wire.Start{
		Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: slices.Clone(p.Start.Env), Dir: p.Start.Dir, Sys: sameUser(p.Start.Sys),
		Policy: wire.Policy{StopSignal: syscall.SIGTERM}, Inheritance: wire.Inheritance{NoDescriptors: true},
	}}
	switch {
	case runtime.GOOS == "windows":
		return fmt.Errorf("a readiness command needs a Unix system: %w", errors.ErrUnsupported)
	case p.Step != nil:
		spec.Step = &Step{Job: p.Step.Job}
	case p.Sandbox != nil && p.Start.Naming.Name == "":
		return remedy.For(errors.New("a readiness command runs inside the sandbox, which cannot be entered without a name"), "give it one")
	case p.Sandbox != nil:
		spec.Step, spec.Start.Dir = &Step{Job: p.Start.Naming.Name, JobEnv: true}, ""
	case runtime.GOOS == "linux": // a cgroup for each attempt would cost more than the attempt
		spec.Supervisor, spec.Place.Backend = p.Supervisor, report.Subreaper
	default:
		spec.Supervisor = p.Supervisor
	}
	p.watch.Attempt(func(ctx context.Context) error { return tryReadyCommand(ctx, spec) })
	return nil
}

// tryReadyCommand returns when all that the command started is dead.
func tryReadyCommand(ctx context.Context, spec Spec) error {
	var output outputTail
	spec.Start.Env = slices.Clone(spec.Start.Env)
	spec.Stdio = stdio.Spec{Stdout: stdio.Prompt{Writer: &output}, Stderr: stdio.Prompt{Writer: &output}}
	s, _, err := Start(ctx, spec)
	if err != nil {
		return fmt.Errorf("the readiness command could not be run: %s", strings.TrimPrefix(err.Error(), "contain: "))
	}
	defer context.AfterFunc(ctx, func() { _ = s.Kill() })() // it may have just ended
	switch result := s.Wait().Report; {
	case result.Reason == report.Signal && result.Signal != nil:
		return fmt.Errorf("the readiness command died of %s%s", *result.Signal, output.lastLine())
	case result.Reason != report.Exit || result.ExitCode == nil:
		return errors.New("the readiness command did not finish" + output.lastLine())
	case *result.ExitCode != 0:
		return fmt.Errorf("the readiness command exited with status %d%s", *result.ExitCode, output.lastLine())
	}
	return nil
}

// An outputTail keeps the end of what is written to it.
type outputTail struct{ text []byte }

const outputTailSize = 200

func (t *outputTail) Write(p []byte) (int, error) {
	t.text = append(t.text, p[max(0, len(p)-outputTailSize):]...)
	t.text = t.text[max(0, len(t.text)-outputTailSize):]
	return len(p), nil
}

// lastLine returns that in brackets, after a space, or else nothing.
func (t *outputTail) lastLine() string {
	text := printable.Tail(t.text, outputTailSize)
	if text == "" {
		return ""
	}
	return " (" + text[strings.LastIndexByte(text, '\n')+1:] + ")"
}
