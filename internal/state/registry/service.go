package registry

import (
	"context"
	"errors"
	"fmt"
	"syscall"
)

// The operations on a service.
const (
	Signal Op = "signal"
	// Recipe asks for the settings with which the workload can be started again. They include its environment.
	Recipe Op = "recipe"
)

// Signal has the supervisor send sig to the leader.
func (e Entry) Signal(ctx context.Context, sig syscall.Signal) error {
	_, err := e.retry(ctx, func() (Response, error) { return e.exchange(ctx, request{Op: Signal, Signal: int(sig)}) })
	return err
}

// HandOverLog leaves the directory of an ended workload, with nothing but its log,
// to the one that is about to claim its name with that ID.
func (e Entry) HandOverLog(id string) error {
	return e.registry.exclusively(func() error {
		if e.Live() {
			return nil // the claim will be refused
		}
		for _, file := range []string{recordFile, nextDraft, lastDraft, lockFile, "control"} {
			if err := e.registry.root.RemoveAll(e.dirName() + separator + file); err != nil {
				return err
			}
		}
		return e.registry.root.Rename(e.dirName(), e.registry.Entry(e.Name, id).dirName())
	})
}

func (c *Claim) respondAsService(req request) (response Response) {
	var err error
	switch {
	case req.Op == Signal && c.Signal != nil:
		err = c.Signal(syscall.Signal(req.Signal))
	case req.Op == Signal:
		err = errors.New("its leader has exited")
	case req.Op == Recipe && c.Recipe != "":
		response.Recipe = c.Recipe
	default:
		err = fmt.Errorf("only what was started detached, with a command or empty, and with no descriptor of its caller's, can be restarted: %w", errors.ErrUnsupported)
	}
	if err != nil {
		return Response{Error: err.Error(), Unsupported: errors.Is(err, errors.ErrUnsupported)}
	}
	return response
}
