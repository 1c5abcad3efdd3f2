package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/contain/contain/report"
)

// A connection carries one request and one response, each a JSON object.
const (
	maxMessage = 32 << 20
	// clientPatience is how long a supervisor waits for a client to send or read.
	clientPatience = 2 * time.Second
)

// An Op is what a supervisor is asked to do.
type Op string

// The operations. Stop, Kill and Wait are answered when the workload has ended.
const (
	Ping    Op = "ping"
	Inspect Op = "inspect"
	Ready   Op = "ready"
	Pause   Op = "pause"
	Resume  Op = "resume"
	Stop    Op = "stop"
	Kill    Op = "kill"
	Wait    Op = "wait"
)

// These are Inspect with what each process waits for, and with its arguments too.
const (
	Examine     Op = "examine"
	ExamineArgs Op = "examine-args"
)

// Interim is Inspect with the report as it stands.
const Interim Op = "interim"

// Enter makes the connection a lease, over which to run a command in the workload.
const Enter Op = "enter"

// A Phase is how far a live workload has come.
type Phase string

// The phases.
const (
	Starting Phase = "starting"
	Running  Phase = "running"
	Paused   Phase = "paused"
	Stopping Phase = "stopping"
)

// A Snapshot is a live workload at one moment.
type Snapshot struct {
	Phase   Phase            `json:"phase"`
	Members []report.Process `json:"members"` // parents first
	CPU     *report.Duration `json:"cpu_ms"`
	Memory  *uint64          `json:"memory_bytes"`
	LogLost int64            `json:"log_lost_bytes,omitzero"`
	Report  *report.Report   `json:"report,omitzero"` // for [Interim]
}

type request struct {
	Version int `json:"version"`
	Op      Op  `json:"op"`
	// Name is the workload that is meant. Whoever can write to the state directory can move a socket.
	Name   string `json:"name,omitzero"`
	Signal int    `json:"signal,omitzero"`
}

// A Response is a supervisor's answer.
type Response struct {
	Snapshot *Snapshot `json:"snapshot,omitzero"`
	Final    *Record   `json:"final,omitzero"` // the workload has ended

	Recipe string `json:"recipe,omitzero"`

	Error       string `json:"error,omitzero"`
	Unsupported bool   `json:"unsupported,omitzero"`
	// Busy says that the operation was begun, but that there is no room to wait here for its end.
	Busy bool `json:"busy,omitzero"`
}

// A refusal is a supervisor's error, on the client's side.
type refusal struct {
	text        string
	unsupported bool
}

func (r refusal) Error() string        { return r.text }
func (r refusal) Is(target error) bool { return r.unsupported && target == errors.ErrUnsupported }

// A Handler carries out one operation, without waiting for the workload to end.
// It is called concurrently, and must return even after the workload has ended.
type Handler func(Op) (*Snapshot, error)

// Serve answers requests until [Claim.Finish], over at most that many
// connections at a time. Those who wait for the end may have half of them.
func (c *Claim) Serve(handle Handler, connections int) {
	c.clients, c.waiters = make(chan struct{}, connections), make(chan struct{}, connections/2)
	for {
		c.clients <- struct{}{}
		conn, err := c.listener.accept()
		if errors.Is(err, os.ErrClosed) {
			return
		}
		go func() {
			if err == nil {
				c.answer(conn, handle)
			} else {
				time.Sleep(clientPatience) // the machine is out of descriptors, for now
			}
			<-c.clients
		}()
	}
}

// A connection is a supervisor's end of one exchange.
type connection interface {
	io.ReadWriteCloser
	syscall.Conn
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

func (c *Claim) answer(conn connection, handle Handler) {
	defer conn.Close()
	var req request
	_ = conn.SetReadDeadline(time.Now().Add(clientPatience))
	if err := json.NewDecoder(io.LimitReader(conn, 4<<10)).Decode(&req); err != nil {
		return
	}
	c.answering.RLock()
	defer c.answering.RUnlock()
	response, ok := c.respond(req, conn, handle)
	if ok {
		_ = conn.SetWriteDeadline(time.Now().Add(clientPatience))
		_ = json.NewEncoder(conn).Encode(response) // a client that left needs no answer
	}
}

func (c *Claim) respond(req request, conn connection, handle Handler) (response Response, wanted bool) {
	err := checkClient(conn, req.Op == Enter || req.Op == Recipe)
	if err == nil && req.Name != "" && req.Name != c.entry.Name {
		err = errors.New("its control socket is another workload's; the state directory has been tampered with")
	}
	if err != nil {
		return Response{Error: err.Error()}, true
	}
	switch req.Op {
	case Signal, Recipe:
		return c.respondAsService(req), true
	case Enter:
		c.letIn(conn)
		return Response{}, false
	case Ping, Wait:
	case Inspect, Examine, ExamineArgs, Interim, Ready, Pause, Resume, Stop, Kill:
		response.Snapshot, err = handle(req.Op)
	default:
		err = fmt.Errorf("the supervisor is too old for %q: %w", req.Op, errors.ErrUnsupported)
	}
	if err != nil {
		return Response{Error: err.Error(), Unsupported: errors.Is(err, errors.ErrUnsupported)}, true
	}
	if req.Op != Wait && req.Op != Stop && req.Op != Kill {
		return response, true
	}
	select {
	case c.waiters <- struct{}{}:
		defer func() { <-c.waiters }()
	default:
		return Response{Busy: true, Error: "too many are waiting for it; try again"}, true
	}
	left := hangUp(conn)
	select {
	case <-c.finished:
		// On Windows, the race detector objects to a write beside a read.
		if conn.SetReadDeadline(time.Now()) == nil {
			<-left
		}
		return Response{Final: &c.final}, true
	case <-left:
		return Response{}, false
	}
}

// hangUp tells when a client has left, so that abandoned waits do not pile up.
func hangUp(conn connection) <-chan struct{} {
	left := make(chan struct{})
	_ = conn.SetReadDeadline(time.Time{})
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		close(left)
	}()
	return left
}

// ErrNoWorkload is the error for a name that no workload has or had. It matches [fs.ErrNotExist].
var ErrNoWorkload error = noWorkload{}

type noWorkload struct{}

func (noWorkload) Error() string { return "no such workload" }

func (noWorkload) Unwrap() error { return fs.ErrNotExist }

// ErrGone is matched by the error of a call to a workload that is not live.
var ErrGone = errors.New("it is not running")

// Call asks the workload's supervisor to do op, and waits for its answer.
func (e Entry) Call(ctx context.Context, op Op) (Response, error) {
	return e.retry(ctx, func() (Response, error) { return e.exchange(ctx, request{Op: op}) })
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

func (e Entry) exchange(ctx context.Context, req request) (response Response, err error) {
	if err := ctx.Err(); err != nil {
		return response, err
	}
	conn, err := dial(e)
	if err != nil {
		return response, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if req.Version, req.Name = version, e.Name; req.Op == Recipe { // which the caller is about to run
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
