package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

// A Handler carries out one operation, without waiting for the workload to end.
// It is called concurrently, and must return even after the workload has ended.
type Handler func(Request) (Response, error)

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
	var req Request
	_ = conn.SetReadDeadline(time.Now().Add(clientPatience))
	if err := json.NewDecoder(io.LimitReader(conn, maxRequest)).Decode(&req); err != nil {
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

func (c *Claim) respond(req Request, conn connection, handle Handler) (response Response, wanted bool) {
	err := checkClient(conn, req.Op == Enter || req.Op == Replace || req.Op == Environ || req.Op == Terminal || req.Op == Allow || req.Op == Recent)
	if err == nil && req.Name != "" && req.Name != c.entry.Name {
		err = errors.New("its control socket is another workload's; the state directory has been tampered with")
	}
	if err != nil {
		return Response{Error: err.Error()}, true
	}
	switch req.Op {
	case Enter, Replace:
		c.handOver(conn, req)
		return Response{}, false
	case Ping, Wait:
	case Progress, Inspect, Examine, ExamineArgs, Interim, Pause, Resume, Signal, Stop, Kill, Environ, Terminal, Allow, Revoke, Recent:
		response, err = handle(req)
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
