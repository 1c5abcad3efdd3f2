package named

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/contain/contain/internal/state/ownerless"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/printable"
)

var errCutOff = errors.New("its control socket has been deleted, so it can only be killed")

// Stop ends a workload with its own stop signal and grace, and returns when
// every process is dead and the name is free. It also ends one that is paused or
// [Lost], and succeeds for one that has ended. It fails, each time, for a lost one
// of which it cannot prove that nothing is left. A second Stop during the grace,
// a second or more after the first, skips the rest of it. A supervisor that has
// been suspended is continued.
func Stop(ctx context.Context, name string) (Workload, error) { return end(ctx, name, registry.Stop) }

// Kill is [Stop] with no grace. On Unix it needs no answer from the supervisor.
func Kill(ctx context.Context, name string) (Workload, error) { return end(ctx, name, registry.Kill) }

func end(ctx context.Context, name string, op registry.Op) (Workload, error) {
	return withEntry(name, func(entry registry.Entry) (Workload, error) {
		w, err := requestEnd(ctx, entry, op)
		if err == nil && w.State == Ended && w.Ended == nil { // by a restart of the machine
			err = endLost(ctx, entry)
		} else if err == nil && w.State == Lost {
			if err = endLost(ctx, entry); err == nil {
				w, err = describeEnded(entry)
			} else if _, gone := entry.Record(); errors.Is(gone, fs.ErrNotExist) && errors.Is(err, fs.ErrNotExist) {
				err = ErrNoWorkload // a start has ended it, and taken its name
			}
		}
		if err == nil && w.State == Unknown {
			err = fmt.Errorf("it cannot be told whether any of it is left: %s", *w.Error)
		}
		if err == nil && w.Report != nil && w.Report.SurvivorCount > 0 {
			err = fmt.Errorf("processes could not be killed: %s", printable.List(w.Report.Survivors, w.Report.SurvivorCount))
		}
		return w, err
	})
}

// requestEnd returns when the supervisor has finished, or is dead.
func requestEnd(ctx context.Context, entry registry.Entry, op registry.Op) (w Workload, err error) {
	var waking sync.WaitGroup
	awake, enough := context.WithCancel(ctx)
	waking.Go(func() { keepAwake(awake, entry) })
	defer waking.Wait()
	defer enough()

	// The ending has bounds of its own, but only if the supervisor is working.
	if entry.CutOff() && entry.Live() {
		err = errCutOff
		if op == registry.Stop && stopBySignal(entry) {
			if err = entry.AwaitEnd(ctx); errors.Is(err, registry.ErrGone) {
				return describeEnded(entry)
			}
		}
	} else if _, err = ask(ctx, entry, registry.Ping); err == nil || errors.Is(err, registry.ErrGone) {
		w, err = await(ctx, entry, op)
	}
	if err == nil || op != registry.Kill || ctx.Err() != nil {
		return w, err
	}
	if err := force(ctx, entry, err); err != nil {
		return Workload{}, err
	}
	return describeEnded(entry)
}

// Wait waits until a workload has ended, if it has not. The result is Ended, and has
// a Report, unless the error says why not.
func Wait(ctx context.Context, name string) (Workload, error) {
	return withEntry(name, func(entry registry.Entry) (Workload, error) {
		w, err := await(ctx, entry, registry.Wait)
		switch {
		case err != nil || w.State == Ended:
		case w.Error != nil:
			err = errors.New(*w.Error)
		default:
			err = errors.New("its supervisor was killed, so its end was not seen; stopping it ends what is left")
		}
		return w, err
	})
}

func await(ctx context.Context, entry registry.Entry, op registry.Op) (Workload, error) {
	response, err := entry.Call(ctx, op)
	switch {
	case response.Final != nil:
		return fromFinalRecord(entry, *response.Final), nil
	case err == nil || errors.Is(err, registry.ErrGone):
		return describeEnded(entry)
	default:
		return Workload{}, err
	}
}

// endLost ends what a dead supervisor left, and completes its record.
func endLost(ctx context.Context, entry registry.Entry) error {
	record, err := entry.FinalRecord()
	if err != nil && entry.PredatesBoot() {
		return nil
	} else if err != nil {
		return err
	}
	if err = endRemains(ctx, record); errors.Is(err, ownerless.ErrIncomplete) {
		return incomplete(err)
	} else if err != nil || !record.Lost() {
		return err
	}
	if record.Gone = true; record.Report == nil {
		record.Ended, record.Report = time.Now(), lostReport(record, "its supervisor was killed")
	}
	return entry.Settle(record)
}

func incomplete(err error) error {
	return fmt.Errorf("its supervisor was killed, and %w; %s", err, ownerless.HowToForget)
}

// endRemains gives way to a host, or another stop, that is at the same work.
func endRemains(ctx context.Context, record registry.Record) error {
	const patience, pause = 15 * time.Second, 20 * time.Millisecond
	for began := time.Now(); ; time.Sleep(pause) {
		err := ownerless.End(ctx, record)
		if !errors.Is(err, ownerless.ErrOwned) || ctx.Err() != nil || time.Since(began) > patience {
			return err
		}
	}
}

// Pause freezes every process of a workload, and returns once they have
// stopped. They cannot tell, and its Timeout keeps running. It needs a cgroup.
func Pause(ctx context.Context, name string) error { return tell(ctx, name, registry.Pause) }

// Resume undoes [Pause].
func Resume(ctx context.Context, name string) error { return tell(ctx, name, registry.Resume) }

func tell(ctx context.Context, name string, op registry.Op) error {
	_, err := withEntry(name, func(entry registry.Entry) (registry.Response, error) { return ask(ctx, entry, op) })
	return err
}

// Signal sends sig to a workload's leader alone.
func Signal(ctx context.Context, name string, sig os.Signal) error {
	number, ok := sig.(syscall.Signal)
	if !ok || number < 0 {
		return fmt.Errorf("%v is no signal of this system", sig)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerPatience, registry.ErrSilent)
	defer cancel()
	return registry.With(name, func(entry registry.Entry) error { return entry.Signal(ctx, number) })
}

// Allow lets a running sandbox connect to more hosts, each written as in Sandbox.AllowHosts.
// It allows all of them or none. A restart goes back to the hosts that the sandbox was
// started with. A caller that is itself in the sandbox is refused.
//
// The error matches [errors.ErrUnsupported] if the workload has no sandbox with a network of its own.
func Allow(ctx context.Context, name string, hosts ...string) error {
	_, err := permit(ctx, name, registry.Allow, hosts)
	return err
}

// Revoke takes hosts away from a running sandbox, and resets its connections to them. A host
// with no port stands for all of its ports. Nothing changes if one is not allowed, or if
// a pattern would still allow it.
func Revoke(ctx context.Context, name string, hosts ...string) error {
	_, err := permit(ctx, name, registry.Revoke, hosts)
	return err
}

// Allowed lists the hosts that a running sandbox may connect to, in the form that [Allow] takes.
func Allowed(ctx context.Context, name string) ([]string, error) {
	return permit(ctx, name, registry.Allow, nil)
}

func permit(ctx context.Context, name string, op registry.Op, hosts []string) ([]string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerPatience, registry.ErrSilent)
	defer cancel()
	return withEntry(name, func(entry registry.Entry) ([]string, error) { return entry.Permit(ctx, op, hosts) })
}
