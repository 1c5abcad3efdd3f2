// Package ready tells when a server has started.
package ready

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Probe blocks until its condition holds. If ctx is done first, its error says
// what was still missing.
type Probe func(ctx context.Context) error

// Ports lists the TCP ports on which the workload's own processes listen.
type Ports func(ctx context.Context) ([]int, error)

// Port waits until the workload listens on port. It does not connect, so the
// server sees no spurious client, and another server's socket cannot count.
func Port(port int, ports Ports) Probe {
	return poll(func(ctx context.Context) error { return ports.include(ctx, port) })
}

func (ports Ports) include(ctx context.Context, port int) error {
	open, err := ports(ctx)
	if err != nil || slices.Contains(open, port) {
		return err
	}
	missing := fmt.Sprintf("none of its processes listens on port %d", port)
	if len(open) == 0 {
		return errors.New(missing)
	}
	// Dev servers move to the next port when theirs is taken.
	var others []string
	for _, other := range open[:min(len(open), 8)] {
		others = append(others, strconv.Itoa(other))
	}
	return fmt.Errorf("%s, only on %s", missing, strings.Join(others, ", "))
}

// poll repeats check, with pauses of a tenth of the time waited so far, so that
// a quick server is seen quickly and a slow one is not pestered.
func poll(check Probe) Probe { return pollAfter(5*time.Millisecond, check) }

// pollAfter is poll with that shortest pause.
func pollAfter(shortest time.Duration, check Probe) Probe {
	const longest = 250 * time.Millisecond
	return func(ctx context.Context) error {
		var last error
		for began := time.Now(); ; {
			err := check(ctx)
			if err == nil {
				return nil
			}
			if last == nil || ctx.Err() == nil { // an interrupted check says less than a whole one
				last = err
			}
			select {
			case <-ctx.Done():
				return last
			case <-time.After(min(max(time.Since(began)/10, shortest), longest)):
			}
		}
	}
}
