package supervisor

import (
	"context"
	"errors"
	"fmt"
	"math"
	"syscall"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// pausePatience bounds the wait for a process that is stuck in the kernel.
const pausePatience = 5 * time.Second

// control carries out a request from the control socket, on that request's goroutine.
func (w *workload) control(request registry.Request) (response registry.Response, err error) {
	switch op := request.Op; op {
	case registry.Progress, registry.Inspect, registry.Examine, registry.ExamineArgs, registry.Interim:
		response.Snapshot = w.snapshot(op)
	case registry.Stop, registry.Kill:
		stop := wire.Stop{Reason: report.Canceled}
		if op == registry.Kill {
			stop.Manner = wire.Forced
		}
		w.post(func() { w.stop(stop) })
	case registry.Pause, registry.Resume:
		err = w.freeze(op == registry.Pause)
	case registry.Signal:
		err = w.signalForClient(syscall.Signal(request.Signal))
	case registry.Terminal:
		err = w.useTerminal(request)
	case registry.Allow:
		response.Hosts, err = w.permit(wire.Permit{Allow: request.Hosts})
	case registry.Revoke:
		response.Hosts, err = w.permit(wire.Permit{Revoke: request.Hosts})
	case registry.Recent:
		response.News = w.takeNews()
	case registry.Environ:
		for _, entry := range w.plan.Naming.Env {
			response.Environ = append(response.Environ, []byte(entry))
		}
	case registry.Ping, registry.Wait, registry.Enter, registry.Replace: // which the registry answers itself
	}
	return response, err
}

func (w *workload) snapshot(op registry.Op) *registry.Snapshot {
	var sample wire.Sample
	var usage report.Usage
	s := &registry.Snapshot{Phase: registry.Running}
	taken := make(chan struct{})
	read := func() {
		sample = w.tree.Sample(backend.Memory)
		s.CPU, s.Memory, s.LogLost = &report.Duration{Duration: sample.CPU}, sample.Memory, w.naming.log.lost()
		s.Members, _ = w.tree.Members(math.MaxInt)
		if op != registry.Inspect {
			s.Members = w.describe(s.Members, !sample.Paused && op != registry.Interim, op == registry.ExamineArgs)
		}
		if tree, ok := w.tree.(backend.Metered); ok && op == registry.Interim {
			usage = tree.Usage()
		}
	}
	describe := func() {
		if op == registry.Interim {
			s.Report = &w.outcome().Report
			s.Report.Usage = usage
		}
		switch {
		case w.machine.Ending():
			s.Phase = registry.Stopping
		case sample.Paused:
			s.Phase = registry.Paused
		case w.machine.Starting():
			s.Phase = registry.Starting
		}
		close(taken)
	}
	queued := false
	if op == registry.Progress {
		queued = w.post(describe)
	} else {
		w.post(func() { queued = w.onTree(&w.views, read, describe) })
	}
	if queued {
		select {
		case <-taken:
			return s
		case <-w.treeHeld.Done():
		}
	}
	return &registry.Snapshot{Phase: registry.Stopping}
}

func (w *workload) freeze(frozen bool) error {
	freezer, ok := w.tree.(backend.Freezer)
	switch {
	case !ok:
		return fmt.Errorf("the %s back end has no cgroup to freeze; only Linux's cgroup and systemd back ends do: %w", w.plan.Site.Backend, errors.ErrUnsupported)
	case frozen && w.live.Err() != nil:
		return errEnding
	case !frozen:
		// First, or a sample could find it running and long silent.
		if !w.post(func() { w.machine.Resumed(time.Now()) }) {
			return errEnding
		}
		return freezer.Thaw()
	}
	ctx, cancel := context.WithTimeout(w.live, pausePatience)
	defer cancel()
	switch err := freezer.Freeze(ctx); {
	case w.live.Err() != nil: // the freeze may have followed the ending's thaw
		_ = freezer.Thaw()
		return errEnding
	case errors.Is(err, context.DeadlineExceeded):
		return errors.Join(fmt.Errorf("not every process had stopped after %v", pausePatience), freezer.Thaw())
	default:
		return err
	}
}

// signalForClient signals the leader, on the goroutine of a request from the control socket.
func (w *workload) signalForClient(sig syscall.Signal) error {
	answers := make(chan *wire.Answer, 1)
	w.post(func() { w.signalLeader(sig, func(answer *wire.Answer) { answers <- answer }) })
	select {
	case answer := <-answers:
		if err := answer.Failure.Err(); !errors.Is(err, syscall.ESRCH) {
			return err
		}
	case <-w.treeHeld.Done():
		select {
		case answer := <-answers: // the signal may be what ended it
			return answer.Failure.Err()
		case <-w.ctx.Done():
		}
	}
	return errors.New("its leader has exited")
}
