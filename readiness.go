package contain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sys/printable"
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

	// HTTP is a URL whose GET must give a status from 200 to 399. On Linux, a
	// server on this machine must be the workload's own. For an https URL, the
	// program must import [github.com/contain/contain/readytls].
	HTTP string

	// Log must match a line of the standard output or error, with or without its colours.
	Log *regexp.Regexp

	// Notify waits for READY=1 on $NOTIFY_SOCKET, as sd_notify(3) sends it.
	Notify bool

	// Command is a command for /bin/sh that is run again and again until it exits with
	// status 0. It has the workload's environment and directory, and runs inside
	// its Sandbox, for which Name must be set. What it starts ends with it. It needs Unix.
	Command string

	// Timeout is how long all that may take. Zero means [DefaultReadyTimeout].
	Timeout time.Duration
}

func (r *Readiness) config() *config.Readiness {
	if r == nil {
		return nil
	}
	k := &config.Readiness{Ports: r.Ports, HTTP: r.HTTP, Notify: r.Notify, Command: r.Command, Timeout: max(0, cmp.Or(r.Timeout, DefaultReadyTimeout))}
	if r.Log != nil {
		k.Log = cmp.Or(r.Log.String(), "^") // either matches any line
	}
	return k
}

func readinessFor(k *config.Readiness) *Readiness {
	if k == nil {
		return nil
	}
	r := &Readiness{Ports: k.Ports, HTTP: k.HTTP, Notify: k.Notify, Command: k.Command, Timeout: cmp.Or(k.Timeout, NoReadyTimeout)}
	if k.Log != "" {
		r.Log, _ = regexp.Compile(k.Log) // it was one when it was stored
	}
	return r
}

// notReady is the error for a workload that ended with err while a condition was missing.
func (c *Cmd) notReady(err, missing error) error {
	const tailLines, tailBytes = 20, 4 << 10
	e, ok := errors.AsType[*ExitError](err)
	if !ok {
		e = &ExitError{ProcessState: c.ProcessState, causes: []error{cmp.Or(err, context.Canceled)}}
	}
	session, reason := c.Process.session, c.Result.Reason
	switch {
	case reason == report.Canceled:
		e.message = fmt.Sprintf("contain: %s was stopped before it was ready", c.program())
	case reason != report.NotReady || len(e.causes) > 1: // the message has more to tell
	case session.Wait().Hurry == report.NotReady:
		e.message = fmt.Sprintf("contain: %s was not ready after %v: %s", c.program(), c.Ready.config().Timeout, printable.Escape(missing.Error()))
	default:
		e.message = fmt.Sprintf("contain: %s ended before it was ready (%v)", c.program(), e.ProcessState)
	}
	if reason != report.NotReady {
		e.causes = append(e.causes, ErrNotReady)
	}
	if c.Detach {
		e.tail = printable.Tail(session.LogTail(tailLines), tailBytes)
	} else {
		e.quoteOutput()
	}
	return e
}
