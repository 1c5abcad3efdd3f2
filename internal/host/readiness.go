package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/host/ready"
	"github.com/contain/contain/internal/host/stdio"
	"github.com/contain/contain/internal/sandbox"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/report"
)

// planReadiness returns the workload's environment, which may have to say where to send READY=1.
func (r *run) planReadiness(c *config.Config) (_ config.Env, err error) {
	want, env := c.Ready, c.Env
	if want == nil {
		return env, nil
	} else if c.Sandbox != nil && want.Notify && sandbox.RefusesUnixSockets(c.Sandbox) {
		return nil, remedy.For(fmt.Errorf("sd_notify from a sandbox that refuses every Unix socket, as it must on this kernel: %w", errors.ErrUnsupported),
			"wait for a line of output instead")
	}
	// A server that changes its user can still reach an abstract socket. One with its own network cannot.
	address := "@contain-" + registry.NewID()
	if want.Notify && (runtime.GOOS != "linux" || c.Sandbox != nil || r.private != nil) {
		dir, err := r.makeTempDir(c)
		if err != nil {
			return nil, err
		}
		address = dir + "/ready"
	}
	var own ready.Network
	if c.Sandbox != nil && !c.Sandbox.HostNetwork {
		own = sandboxNetwork{r}
	} else if r.private != nil {
		own = r.private
	}
	if r.watch, err = ready.New(*want, r.link.members, address, own); err != nil {
		return nil, err
	}
	if want.Command != "" {
		attempt := readyCommand(c)
		r.watch.Attempt(func(ctx context.Context) error { return tryReadyCommand(ctx, attempt) })
	}
	if r.naming.Notify = r.watch.Notify; want.Notify {
		env = env.With("NOTIFY_SOCKET", address)
	}
	return env, nil
}

// A sandboxNetwork can be dialled once the plan is complete.
type sandboxNetwork struct{ *run }

func (n sandboxNetwork) Dial(ctx context.Context, port int) (net.Conn, error) {
	return n.network.Dial(ctx, port)
}

func (n sandboxNetwork) Inside(port int) int { return portInside(n.config.Sandbox.Publish, port) }

// readyCommand has each attempt run as a workload of its own or, beside a
// sandbox, inside that: it must see the same loopback, and must not be a way out.
func readyCommand(of *config.Config) config.Config {
	c := config.Config{
		Path: "/bin/sh", Args: []string{"sh", "-c", of.Ready.Command}, Env: of.Env, Dir: of.Dir, Sys: sameUser(of.Sys),
		Ending: config.Ending{StopSignal: syscall.SIGTERM},
	}
	switch {
	case of.Job != nil:
		c.Job = &config.Job{Name: of.Job.Name}
	case of.Sandbox != nil || of.Private != nil:
		c.Job, c.Dir = &config.Job{Name: of.Name, Env: true}, ""
	case runtime.GOOS == "linux": // a cgroup for each attempt would cost more than the attempt
		c.Supervisor, c.Backend = of.Supervisor, report.Subreaper
	default:
		c.Supervisor = of.Supervisor
	}
	return c
}

// tryReadyCommand returns when all that the command started is dead.
func tryReadyCommand(ctx context.Context, c config.Config) error {
	var output outputTail
	c.Streams = config.Streams{Stdout: stdio.Prompt{Writer: &output}, Stderr: stdio.Prompt{Writer: &output}}
	s, _, err := Start(ctx, &c, Caller{probe: true})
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
