package contain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"time"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/printable"
	"github.com/contain/contain/internal/ready"
	"github.com/contain/contain/report"
)

// Special values of [Readiness.Timeout].
const (
	DefaultReadyTimeout               = time.Minute
	NoReadyTimeout      time.Duration = -1
)

// Readiness says when a workload is ready for use: when every condition that is
// set has been met. If it exits first, or is late, Start ends it and returns an
// [*ExitError] that matches [ErrNotReady] and says what was missing.
type Readiness struct {
	// Ports are TCP ports on which the workload's own processes must listen, on
	// IPv4 or IPv6. Another server's socket does not count. It needs Linux.
	Ports []int

	// HTTP is an http URL whose GET must give a status from 200 to 399. On Linux,
	// a server on this machine must be the workload's own.
	HTTP string

	// Log must match a line of the standard output or error, with or without its colours.
	Log *regexp.Regexp

	// Notify waits for READY=1 on $NOTIFY_SOCKET, as sd_notify(3) sends it.
	Notify bool

	// Timeout is how long all that may take. Zero means [DefaultReadyTimeout].
	Timeout time.Duration
}

// seesPorts says whether readiness goes by the ports that a supervisor lists for
// its members. One on Windows lists them too, but only for showing.
const seesPorts = runtime.GOOS == "linux"

// A vigil is the wait for a workload to be ready.
type vigil struct {
	*run
	probes  []ready.Probe
	timeout time.Duration

	over    chan struct{} // closed when the fields below are set
	missing error
	late    bool
}

func (r *run) planReadiness() error {
	want := r.cmd.Ready
	if want == nil {
		return nil
	}
	if r.cmd.Leftovers == KeepLeftovers && !r.cmd.Detach {
		return errors.New("readiness cannot be awaited of leftovers that are kept; use WaitLeftovers or Detach")
	}
	if box := r.cmd.Sandbox; box != nil && !box.HostNetwork && (len(want.Ports) > 0 || want.HTTP != "") {
		return errors.New("a port or URL cannot be reached in a sandbox with no network; give it the host's, or wait for a line of output")
	}
	v := &vigil{run: r, timeout: cmp.Or(want.Timeout, DefaultReadyTimeout), over: make(chan struct{})}
	for _, plan := range []func(*Readiness) error{v.planPorts, v.planHTTP, v.planLines, v.planNotify} {
		if err := plan(want); err != nil {
			return err
		}
	}
	if len(v.probes) == 0 {
		return errors.New("the Readiness has no condition")
	}
	r.start.Naming.Starting = r.cmd.Name != ""
	ctx, giveUp := context.WithCancel(context.Background())
	r.cleanups = append(r.cleanups, giveUp)
	r.whenStarted = append(r.whenStarted, func() { go v.keep(ctx) })
	r.beforeReady = append(r.beforeReady, v.await)
	// What a workload said before it exited still counts, so the vigil lasts
	// until its output has been delivered.
	r.amendments = append(r.amendments, func(result *Result) {
		giveUp()
		if <-v.over; v.missing != nil && (result.Reason == report.Exit || result.Reason == report.Signal) {
			result.Reason = report.NotReady
		}
	})
	return nil
}

func (v *vigil) planPorts(want *Readiness) error {
	for _, port := range want.Ports {
		if !seesPorts {
			return fmt.Errorf("telling whose port is open needs Linux: %w; wait for a URL or a line of output instead", errors.ErrUnsupported)
		}
		if port < 1 || port > 65535 {
			return fmt.Errorf("the readiness port %d is not from 1 to 65535", port)
		}
		v.probes = append(v.probes, ready.Port(port, v.ports))
	}
	return nil
}

func (v *vigil) ports(context.Context) (ports []int, err error) {
	answer, err := v.ask(lease.Request{Inspect: &lease.Inspect{Members: true}})
	if err != nil {
		return nil, err
	}
	for _, member := range answer.Members {
		ports = append(ports, member.Ports...)
	}
	slices.Sort(ports)
	return slices.Compact(ports), nil
}

func (v *vigil) planHTTP(want *Readiness) error {
	if want.HTTP == "" {
		return nil
	}
	var ports ready.Ports
	if seesPorts {
		ports = v.ports
	}
	probe, err := ready.HTTP(want.HTTP, ports)
	v.probes = append(v.probes, probe)
	return err
}

func (v *vigil) planLines(want *Readiness) error {
	if want.Log == nil {
		return nil
	}
	lines := ready.NewLines(want.Log)
	v.probes = append(v.probes, lines.Probe)
	log := v.start.Naming.Log
	if log == nil {
		v.streams.tap = lines.Stream
		return nil
	}
	// Reading the log instead could miss a line that a flood has pushed out of it.
	ours, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	log.Copy, _ = v.lend(theirs, nil)
	copied := make(chan struct{})
	v.whenStarted = append(v.whenStarted, func() {
		go func() {
			defer close(copied)
			_, _ = io.Copy(lines.Stream(), ours) // until the supervisor closes it, or the release does
		}()
	})
	v.amendments = append(v.amendments, func(*Result) {
		if !v.released {
			<-copied
		}
	})
	v.cleanups = append(v.cleanups, func() { ours.Close() })
	return nil
}

func (v *vigil) keep(ctx context.Context) {
	defer close(v.over)
	if v.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, v.timeout)
		defer cancel()
	}
	// Side by side, since a workload may wait to be heard by one before it satisfies another.
	outcomes := make([]chan error, len(v.probes))
	for i, probe := range v.probes {
		outcomes[i] = make(chan error, 1)
		go func() { outcomes[i] <- probe(ctx) }()
	}
	for _, outcome := range outcomes {
		v.missing = cmp.Or(v.missing, <-outcome)
	}
	v.late = errors.Is(ctx.Err(), context.DeadlineExceeded)
}

// await returns when the workload is ready, or has been ended.
func (v *vigil) await() error {
	if <-v.over; v.missing != nil {
		_ = v.stop(lease.Stop{Reason: report.NotReady}) // it may have ended by itself
		<-v.done
		return v.explain()
	}
	if v.announceReady() == nil {
		return nil
	}
	// It was ready, but has ended before its supervisor could be told.
	patience := 2 * deliveryPatience // the caller may be the reader that its output waits for
	if v.cmd.Detach {
		patience = launchPatience
	}
	select {
	case <-v.done:
		v.correctRecord(v.result)
	case <-time.After(patience):
	}
	return nil
}

func (v *vigil) explain() error {
	const tailLines, tailBytes = 20, 4 << 10
	err := v.verdict()
	e, ok := errors.AsType[*ExitError](err)
	if !ok {
		e = &ExitError{ProcessState: v.state, causes: []error{cmp.Or(err, context.Canceled)}}
	}
	program := v.cmd.program()
	switch {
	case v.result.Reason == report.Canceled:
		e.message = fmt.Sprintf("contain: %s was stopped before it was ready", program)
	case v.result.Reason != report.NotReady || len(e.causes) > 1: // the message has more to tell
	case v.late:
		e.message = fmt.Sprintf("contain: %s was not ready after %v: %s", program, v.timeout, printable.Escape(v.missing.Error()))
	default:
		e.message = fmt.Sprintf("contain: %s ended before it was ready (%v)", program, e.ProcessState)
	}
	if v.result.Reason != report.NotReady {
		e.causes = append(e.causes, ErrNotReady)
	}
	if v.cmd.Detach {
		e.tail = printable.Tail(v.logTail(tailLines), tailBytes)
	} else {
		e.quoteOutput()
	}
	return e
}
