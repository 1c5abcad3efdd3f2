// Releasehost is a host that takes orders on its standard input. It is built
// against the release and against today's code, so it may use only released API.
//
// "releasehost formats" prints a sample of each JSON format instead.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"strings"
	"syscall"

	"github.com/contain/contain"
	"github.com/contain/contain/integration/release"
	_ "github.com/contain/contain/integration/release/releasehost/divert"
)

var wellKnown = map[string]error{
	"ErrTimeout":        contain.ErrTimeout,
	"ErrIdle":           contain.ErrIdle,
	"ErrCPUTime":        contain.ErrCPUTime,
	"ErrNotReady":       contain.ErrNotReady,
	"ErrLeaseLost":      contain.ErrLeaseLost,
	"ErrSupervisorLost": contain.ErrSupervisorLost,
	"ErrLeftovers":      contain.ErrLeftovers,
	"ErrSurvivors":      contain.ErrSurvivors,
	"ErrExist":          fs.ErrExist,
	"ErrPermission":     fs.ErrPermission,
	"Canceled":          context.Canceled,
}

type host struct {
	pool           *contain.Pool
	cmd            *contain.Cmd
	cancel         context.CancelFunc
	stdout, stderr *contain.Capture
}

func main() {
	replies := json.NewEncoder(os.Stdout)
	if len(os.Args) == 2 && os.Args[1] == "formats" {
		check(replies.Encode(formats()))
		return
	}
	h := &host{pool: contain.NewPool(1)}
	defer h.pool.Close()
	for orders := json.NewDecoder(os.Stdin); orders.More(); {
		var order release.Order
		check(orders.Decode(&order))
		check(replies.Encode(h.obey(order)))
	}
}

func (h *host) obey(order release.Order) (reply release.Reply) {
	var err error
	switch order.Op {
	case release.Start:
		h.prepare(order)
		err = h.cmd.Start()
	case release.Wait:
		err = h.cmd.Wait()
	case release.Stop:
		err = h.cmd.Process.Stop()
	case release.Kill:
		err = h.cmd.Process.Kill()
	case release.Signal:
		err = h.cmd.Process.Signal(order.Signal)
	case release.Cancel:
		h.cancel()
	case release.Release:
		err = h.cmd.Process.Release()
	default:
		check(fmt.Errorf("unknown operation %q", order.Op))
	}
	return h.describe(err)
}

func (h *host) prepare(order release.Order) {
	var ctx context.Context
	ctx, h.cancel = context.WithCancel(context.Background())
	cmd := contain.CommandContext(ctx, order.Argv[0], order.Argv[1:]...)
	fields := json.NewDecoder(bytes.NewReader(must(json.Marshal(order.Fields))))
	fields.DisallowUnknownFields()
	check(fields.Decode(cmd))

	h.cmd, h.stdout, h.stderr = cmd, contain.NewCapture(4<<20), contain.NewCapture(4<<20)
	if !cmd.Detach {
		cmd.Stdout, cmd.Stderr = h.stdout, h.stderr
	}
	if order.Stdin != "" {
		cmd.Stdin = strings.NewReader(order.Stdin)
	}
	if order.StdoutPath != "" {
		cmd.Stdout = must(os.Create(order.StdoutPath))
	}
	if order.StdoutFails {
		cmd.Stdout = failingWriter{}
	}
	if order.ExtraPath != "" {
		cmd.ExtraFiles = []*os.File{must(os.Create(order.ExtraPath))}
	}
	if order.LeasePath != "" {
		cmd.LeaseFile = must(os.Open(order.LeasePath))
	}
	if order.StopSignal != 0 {
		cmd.StopSignal = order.StopSignal
	}
	if order.CancelSignal != 0 {
		cmd.Cancel = func() error { return cmd.Process.Signal(order.CancelSignal) }
	}
	if order.Pooled {
		cmd.Pool = h.pool
	}
}

func (h *host) describe(err error) release.Reply {
	reply := release.Reply{Stdout: h.stdout.String(), Stderr: h.stderr.String()}
	if err != nil {
		reply.Error = err.Error()
	}
	for name, known := range wellKnown {
		if errors.Is(err, known) {
			reply.Is = append(reply.Is, name)
		}
	}
	if h.cmd.Process != nil {
		reply.PID = h.cmd.Process.Pid
	}
	if state := h.cmd.ProcessState; state != nil {
		reply.State = state.String()
		if usage, _ := state.SysUsage().(*syscall.Rusage); usage != nil {
			reply.MaxRSS = int64(usage.Maxrss) //nolint:unconvert // it is 32 bits on some systems
		}
	}
	if h.cmd.Result != nil {
		reply.Result = must(json.Marshal(h.cmd.Result))
	}
	return reply
}

type failingWriter struct{}

func (failingWriter) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
