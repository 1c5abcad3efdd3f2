package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"
)

// ErrGone is matched by the error of a call to a workload that is not live.
var ErrGone = errors.New("it is not running")

// ErrSilent is the cause with which callers give up on a supervisor.
var ErrSilent = errors.New("its supervisor does not answer; it may have been suspended")

// Call asks the workload's supervisor to do op, and waits for its answer.
func (e Entry) Call(ctx context.Context, op Op) (Response, error) {
	return e.Send(ctx, Request{Op: op})
}

// Send is [Entry.Call] for an operation that has arguments.
func (e Entry) Send(ctx context.Context, request Request) (Response, error) {
	return e.retry(ctx, func() (Response, error) { return e.exchange(ctx, request) })
}

// Signal has the supervisor send sig to the leader.
func (e Entry) Signal(ctx context.Context, sig syscall.Signal) error {
	_, err := e.Send(ctx, Request{Op: Signal, Signal: int(sig)})
	return err
}

// Permit has the supervisor [Allow] or [Revoke] hosts, and returns all that are then allowed.
func (e Entry) Permit(ctx context.Context, op Op, hosts []string) ([]string, error) {
	request := Request{Op: op, Hosts: hosts}
	if text, _ := json.Marshal(request); len(text) > maxRequest/8*7 { // strings always encode
		return nil, errors.New("the list of hosts is too long")
	}
	response, err := e.retry(ctx, func() (Response, error) { return e.exchange(ctx, request) })
	return response.Hosts, err
}

func (e Entry) retry(ctx context.Context, exchange func() (Response, error)) (Response, error) {
	// A supervisor that is starting or dying holds its lock but does not answer,
	// and a busy one has a full backlog. None of that lasts.
	var giveUp time.Time
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		response, err := exchange()
		if giveUp.IsZero() {
			giveUp = time.Now().Add(5 * time.Second)
		}
		switch {
		case response.Busy:
			return Response{}, e.AwaitEnd(ctx)
		case err == nil && response.Error != "":
			return Response{}, refusal{response.Error, response.Unsupported}
		case err == nil:
			return response, nil
		case ctx.Err() != nil:
			return Response{}, context.Cause(ctx)
		case !e.Live():
			return Response{}, ErrGone
		case time.Now().After(giveUp):
			return Response{}, fmt.Errorf("its supervisor does not answer: %w", err)
		}
		time.Sleep(pause)
	}
}

// AwaitEnd waits without the supervisor's help, and returns [ErrGone].
func (e Entry) AwaitEnd(ctx context.Context) error {
	for e.Live() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(50 * time.Millisecond):
		}
	}
	return ErrGone
}

func (e Entry) exchange(ctx context.Context, req Request) (response Response, err error) {
	if err := ctx.Err(); err != nil {
		return response, err
	}
	conn, err := dial(e)
	if err != nil {
		return response, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if req.Version, req.Name = version, e.Name; req.Op == Environ { // which the caller is about to run with
		if err := checkServer(conn); err != nil {
			return Response{Error: err.Error()}, nil //nolint:nilerr // trying again would not help
		}
	}
	if err := json.NewEncoder(conn).Encode(req); err != nil {
		return response, err
	}
	err = json.NewDecoder(io.LimitReader(conn, maxMessage)).Decode(&response)
	return response, err
}

// A refusal is a supervisor's error, on the client's side.
type refusal struct {
	text        string
	unsupported bool
}

func (r refusal) Error() string { return r.text }

func (r refusal) Is(target error) bool { return r.unsupported && target == errors.ErrUnsupported }
