package goplugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/contain/contain"
)

// headStart is the longest that Start waits for the handshake. go-plugin sets
// its own start timer only afterwards, so ours fires first, and the error can say
// more than that time ran out. It does not read the plugin's log until then either.
const headStart = 250 * time.Millisecond

var errStarted = errors.New("the command has already been started; each start of a plugin needs a new one")

// A pluginRunner is go-plugin's hold on one workload.
type pluginRunner struct {
	options
	sockets
	cmd    *contain.Cmd
	stdout *handshake
	stderr *backlog

	stopping sync.Once
	done     chan struct{} // closed when the workload has ended, or failed to start
	err      error         // why; read after done
}

func newRunner(cmd *contain.Cmd, socketDir string, o options) *pluginRunner {
	return &pluginRunner{
		options: o,
		sockets: sockets{hostDir: socketDir},
		cmd:     cmd,
		stdout:  newHandshake(),
		stderr:  newBacklog(),
		done:    make(chan struct{}),
	}
}

// Start starts the plugin. The context bounds the handshake and nothing more,
// since go-plugin cancels it after a good one too.
func (r *pluginRunner) Start(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		err = r.cmd.Start()
	}
	if err != nil {
		r.discardSockets() // go-plugin cleans up only after a plugin with an ID
		r.finish(err)
		return err
	}
	r.locateSockets()
	go r.watch()
	context.AfterFunc(ctx, func() {
		if r.stdout.abandon(ctx.Err()) {
			r.stop()
		}
	})
	select {
	case <-r.stdout.settled:
	case <-time.After(headStart):
	}
	return nil
}

// watch ends the streams with the workload. go-plugin calls Wait only after
// their end, which a pipe that some stranger holds would never reach.
func (r *pluginRunner) watch() {
	err := r.cmd.Wait()
	r.finish(err)
	if r.onExit != nil {
		r.onExit(err)
	}
}

func (r *pluginRunner) finish(err error) {
	r.err = err
	close(r.done)
	r.stdout.end()
	r.stderr.end()
}

// stop asks only once, because a second request would cut the grace short.
func (r *pluginRunner) stop() {
	r.stopping.Do(func() { _ = r.cmd.Process.Stop() }) // it may have ended already
}

// Wait waits for the whole workload.
func (r *pluginRunner) Wait(ctx context.Context) error {
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Kill ends the workload, with its grace, and waits for that. If ctx is done
// first, the grace is over.
func (r *pluginRunner) Kill(ctx context.Context) error {
	if r.cmd.Process == nil {
		return nil
	}
	r.stop()
	select {
	case <-r.done:
	case <-ctx.Done():
		_ = r.cmd.Process.Kill() // it may have just ended
		<-r.done
	}
	if errors.Is(r.err, contain.ErrSurvivors) {
		return r.err
	}
	return nil
}

func (r *pluginRunner) Stdout() io.ReadCloser { return io.NopCloser(r.stdout) }
func (r *pluginRunner) Stderr() io.ReadCloser { return r.stderr }
func (r *pluginRunner) Name() string          { return r.cmd.Path }

// ID is the plugin's process ID, as with go-plugin's own runner.
func (r *pluginRunner) ID() string {
	if r.cmd.Process == nil {
		return ""
	}
	return strconv.Itoa(r.cmd.Process.Pid)
}

// errUsed is the error for a second start. A client whose Start has failed tries
// again at its next use, and its caller may never have seen the first error.
func (r *pluginRunner) errUsed() error {
	select {
	case <-r.done:
		if r.err != nil {
			return fmt.Errorf("%w (the first: %w)", errStarted, r.err)
		}
	default:
	}
	return errStarted
}
