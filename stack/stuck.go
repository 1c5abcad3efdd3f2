package stack

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

const (
	// lateAfter is when a service that is not ready is first looked at, unless its own limit is nearer.
	lateAfter = 10 * time.Second
	lastLines = 10
)

// findings are what is known of a service that is in trouble, besides its log.
type findings struct {
	waiting []string // the services that wait for it
	ports   []int    // on which it should listen
	doing   []string // what it was last seen to do
	own     []int    // its processes then
}

// A lateness looks at a service that takes long, while there is still something to see.
type lateness struct {
	stop     func()
	findings func() findings // which stops it too
}

func (r *starter) watchLateness(ctx context.Context, service string, cmd *contain.Cmd) lateness {
	looks := []time.Duration{lateAfter}
	if cmd.Ready != nil && cmd.Ready.Timeout >= 0 {
		limit := cmp.Or(cmd.Ready.Timeout, contain.DefaultReadyTimeout)
		if looks[0] = min(lateAfter, limit/2); limit > 2*lateAfter {
			looks = append(looks, limit-3*time.Second)
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	began, wanted := time.Now(), *cmd // whose Start writes to it
	var found findings
	var looking sync.WaitGroup
	looking.Go(func() {
		for i, after := range looks {
			select {
			case <-ctx.Done():
				return
			case <-time.After(after - time.Since(began)):
			}
			w, err := named.Examine(ctx, wanted.Name, named.ExamineOptions{})
			if err != nil || len(w.Processes) == 0 || ctx.Err() != nil {
				continue
			}
			if found = observe(service, w, wantedPorts(&wanted)); i == 0 {
				found.waiting = r.waitingFor(service)
				r.emit(Event{Late, service, r.explain(service, fmt.Sprintf("is still not %s after %v", goal(&wanted), after), found)})
			}
		}
	})
	halt := sync.OnceFunc(func() {
		cancel()
		looking.Wait()
	})
	return lateness{halt, func() findings {
		halt()
		found.waiting, found.ports = r.waitingFor(service), wantedPorts(&wanted)
		return found
	}}
}

func goal(cmd *contain.Cmd) string {
	if cmd.Ready == nil {
		return "done"
	}
	return "ready"
}

func wantedPorts(cmd *contain.Cmd) (ports []int) {
	if port, err := strconv.Atoi(config.Env(cmd.Variables.Set).Get("PORT")); err == nil {
		ports = append(ports, port)
	}
	if cmd.Ready == nil {
		return ports
	}
	if u, err := url.Parse(cmd.Ready.HTTP); err == nil {
		if port, err := strconv.Atoi(u.Port()); err == nil {
			ports = append(ports, port)
		}
	}
	return append(ports, cmd.Ready.Ports...)
}

// observe says what a running service is doing.
func observe(service string, w named.Workload, ports []int) findings {
	found := findings{ports: ports}
	reads := false
	for _, p := range w.Processes {
		found.own = append(found.own, p.PID)
		if addresses := listening(p.PID); len(addresses) > 0 {
			p.Ports = nil // which would be said twice
			found.doing = append(found.doing, fmt.Sprintf("%v listens on %s", p, strings.Join(addresses[:min(len(addresses), 8)], " and ")))
		}
		if wait := p.WaitsFor; wait != nil && wait.Kind == report.WaitTerminal && wait.Operation != "write" {
			reads = true
			found.doing = append(found.doing, fmt.Sprintf("%v waits for input; to answer it: contain attach %s", p, service))
		}
	}
	if waits := (report.Report{Tree: w.Processes}).Waits(); !reads && len(found.doing) == 0 {
		found.doing = waits[:min(len(waits), 4)]
	}
	return found
}

// explain says what has become of a service and, on further lines, all that may tell why.
func (s *Stack) explain(service, what string, found findings) string {
	var log bytes.Buffer
	_ = named.Logs(context.Background(), &log, s.Workload(service), named.LogsOptions{Tail: new(lastLines)}) // it may have none
	tail := printable.Tail(log.Bytes(), 4<<10)
	if strings.HasPrefix(what, cannotStart) { // so the log is an earlier run's
		tail = ""
	}
	lines := append([]string{service + " " + what}, found.doing...)
	ports := append(refusedPorts(tail), found.ports...)
	whole, live, _ := lookUp(s.Name) // whose leader is in the services' network, as the caller may not be
	if !live || s.state().Services[service].Apart {
		ports = nil
	}
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		if holder, held := holderOf(port, whole.PID); held && !slices.Contains(found.own, holder.PID) {
			lines = append(lines, fmt.Sprintf("port %d is held by %s", port, s.describe(holder)))
		}
	}
	if len(found.waiting) > 0 {
		lines = append(lines, "waiting for it: "+strings.Join(found.waiting, ", "))
	}
	if tail != "" {
		lines = append(lines, "its last output:\n    "+strings.ReplaceAll(tail, "\n", "\n    "))
	}
	return strings.Join(lines, "\n  ")
}

// refusedPorts returns the numbers in output that complains of an address in use. Those that are no port are not held.
func refusedPorts(output string) (ports []int) {
	if !regexp.MustCompile(`(?i)in use|EADDRINUSE`).MatchString(output) {
		return nil
	}
	for _, match := range regexp.MustCompile(`(?i)(?:port\W{1,3}|[a-z\]*:]:|\.\d+:|\s:|', )(\d{2,5})\b`).FindAllStringSubmatch(output, 16) {
		port, _ := strconv.Atoi(match[1]) // it has only digits
		ports = append(ports, port)
	}
	return ports
}

// describe names a process, and the workload that it belongs to.
func (s *Stack) describe(holder report.Process) string {
	if holder.PID == 0 {
		return "a process that this user cannot see"
	}
	workloads, _ := named.List(context.Background()) // the process is named all the same
	owner := ""
	for _, w := range workloads { // a service follows the stack that it is inside
		if slices.ContainsFunc(w.Processes, func(p report.Process) bool { return p.PID == holder.PID }) {
			owner = w.Name
		}
	}
	switch other, service := Of(owner); {
	case other != nil && other.Name == s.Name:
		return fmt.Sprintf("%v, of the service %s", holder, service)
	case other != nil:
		return fmt.Sprintf("%v, of the service %s in %s; private = true would give each its own ports", holder, service, printable.Escape(other.dir()))
	case owner != "":
		return fmt.Sprintf("%v, of the workload %s", holder, owner)
	}
	return holder.String()
}

const cannotStart = "cannot start: "

// startFailure words the error of a Start to follow the service's name.
func startFailure(cmd *contain.Cmd, err error) string {
	result := cmd.Result
	if result == nil || result.Reason == report.StartFailed {
		return cannotStart + printable.Escape(strings.TrimPrefix(outcome.ExplainStart(cmd, err), "contain: "))
	}
	first, _, _ := strings.Cut(err.Error(), "; its last output was:")
	if _, late, ok := strings.Cut(first, " was not ready after "); ok {
		return "was not ready after " + late
	} else if errors.Is(err, contain.ErrNotReady) {
		return ending(result) + " before it was ready"
	}
	return ending(result)
}

func wasStopped(result *report.Report) bool {
	return result.Reason == report.Canceled || result.Reason == report.LeaseLost
}

// ending words a result to follow the service's name.
func ending(result *report.Report) string {
	byItself := result != nil && slices.Contains([]report.Reason{report.Exit, report.Signal, report.NotReady}, result.Reason)
	switch {
	case result == nil:
		return "ended unseen"
	case result.Error != nil:
		return "failed: " + printable.Escape(*result.Error)
	case wasStopped(result):
		return "was stopped"
	case byItself && result.ExitCode != nil:
		return fmt.Sprintf("exited with status %d", *result.ExitCode)
	case byItself && result.Signal != nil:
		return "died of " + *result.Signal
	case result.Reason == report.OOM:
		return "ran out of memory"
	case result.Reason == report.Timeout:
		return "timed out"
	}
	return fmt.Sprintf("was ended, with reason %s", result.Reason)
}
