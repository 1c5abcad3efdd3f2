package contain_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// A gate is a writer that takes nothing until it is opened.
type gate struct {
	open    chan struct{}
	reached chan struct{}
	written int
}

func newGate() *gate { return &gate{open: make(chan struct{}), reached: make(chan struct{}, 1)} }

func (g *gate) Write(p []byte) (int, error) {
	select {
	case g.reached <- struct{}{}:
	default:
	}
	<-g.open
	g.written += len(p)
	return len(p), nil
}

func TestSlowReaderGetsEveryByteAndIsNotIdleness(t *testing.T) {
	t.Parallel()
	const idle = testbed.Margin
	cmd, _ := play(t, "flood 1000000")
	reader := newGate()
	cmd.Stdout, cmd.IdleTimeout = reader, idle
	start(t, cmd)
	testbed.Receive(t, "the first write", reader.reached)
	time.AfterFunc(idle+time.Second, func() { close(reader.open) })
	if err := wait(t, cmd); err != nil || reader.written != 1000000 {
		t.Errorf("Wait = %v after %d bytes", err, reader.written)
	}
}

func TestSlowReaderIsAwaitedAfterANormalExit(t *testing.T) {
	t.Parallel()
	cmd, o := play(t, "publish leader await go flood 2000")
	reader := newGate()
	cmd.Stdout = reader
	start(t, cmd)
	o.Await("leader")
	o.Tell("go")
	o.AwaitGone()
	time.AfterFunc(time.Second, func() { close(reader.open) }) // longer than an ended workload would wait
	if err := wait(t, cmd); err != nil || reader.written != 2000 {
		t.Errorf("Wait = %v after %d bytes", err, reader.written)
	}
}

func TestStalledReaderIsAbandoned(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script  string
		arrange func(*contain.Cmd)
		want    error
	}{
		"timeout":            {"flood 100000000", func(c *contain.Cmd) { c.Timeout = testbed.Margin }, contain.ErrTimeout},
		"timeout after exit": {"say hi", func(c *contain.Cmd) { c.Timeout = testbed.Margin }, contain.ErrTimeout},
		"WaitDelay":          {"say hi", func(c *contain.Cmd) { c.WaitDelay = 50 * time.Millisecond }, contain.ErrWaitDelay},
		"cancel":             {"flood 100000000", nil, context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			cmd, _ := playContext(ctx, t, c.script)
			reader := newGate()
			defer close(reader.open)
			cmd.Stdout, cmd.Grace = reader, contain.NoGrace
			if c.arrange != nil {
				c.arrange(cmd)
			}
			start(t, cmd)
			testbed.Receive(t, "the first write", reader.reached)
			if c.arrange == nil {
				cancel()
			}
			if err := wait(t, cmd); !errors.Is(err, c.want) || !cmd.Result.OutputTruncated {
				t.Errorf("Wait = %v, Result %+v", err, cmd.Result)
			}
		})
	}
}

func TestBlockedStdinDoesNotHoldWait(t *testing.T) {
	cmd, _ := play(t, "exit 0")
	r, w := io.Pipe()
	defer w.Close()
	cmd.Stdin = r
	start(t, cmd)
	if err := wait(t, cmd); err != nil {
		t.Error(err)
	}
}

func TestStdoutPipeEndsWithoutWait(t *testing.T) {
	cmd, _ := play(t, "detached [ hang ] say hi")
	cmd.Linger, cmd.Grace = contain.NoLinger, contain.NoGrace
	pipe, _ := cmd.StdoutPipe()
	start(t, cmd)
	var out []byte
	if err := testbed.Within(t, "end of file", func() (err error) { out, err = io.ReadAll(pipe); return err }); err != nil || string(out) != "hi\n" {
		t.Errorf("read %q, %v", out, err)
	}
	if err := wait(t, cmd); err != nil {
		t.Error(err)
	}
}

// pastMargin is how long a workload stays active, to outlast an idle timeout that misses it.
const pastMargin = testbed.Margin + time.Second

// keepDoing returns a script that keeps taking steps for pastMargin.
func keepDoing(steps string) string {
	const pause = 100 * time.Millisecond
	return fmt.Sprintf("repeat %d [ %s pause %v ]", pastMargin/pause, steps, pause)
}

func TestIdleTimeout(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		on     contain.Activity
		idle   bool
	}{
		"silent, with an escapee on the pipe": {"detached [ hang ] say hi hang", 0, true},
		"talking on stderr":                   {keepDoing("warn ."), 0, false},
		"busy, when only output counts":       {"spin 100s", contain.OnOutput, true},
		"busy, when CPU counts":               {"spin " + pastMargin.String(), contain.OnOutput | contain.OnCPU, false},
		"deadlocked, when CPU counts":         {"hang", contain.OnOutput | contain.OnCPU, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.on&contain.OnCPU != 0 && testbed.Current() == testbed.Wine {
				testbed.SkipFor(t, testbed.Native, "Wine does not count a job's CPU time")
			}
			cmd, _ := play(t, c.script)
			cmd.IdleTimeout, cmd.IdleOn, cmd.Grace = testbed.Margin, c.on, contain.NoGrace
			if c.idle { // then it cannot come too soon
				cmd.IdleTimeout = time.Second
			}
			start(t, cmd)
			if err := wait(t, cmd); errors.Is(err, contain.ErrIdle) != c.idle || (cmd.Result.Reason == report.Idle) != c.idle || (cmd.Result.TreeCount > 0) != c.idle {
				t.Errorf("Wait = %v, Result %+v", err, cmd.Result)
			}
		})
	}
}

func TestStreamsToOneFileKeepTheirOrder(t *testing.T) {
	name := filepath.Join(t.TempDir(), "log")
	open := func() *os.File {
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { file.Close() })
		return file
	}
	cmd, _ := play(t, "repeat 2000 [ say 1 warn 2 ]")
	cmd.Stdout, cmd.Stderr, cmd.IdleTimeout = open(), open(), forever
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(name); !bytes.Equal(got, []byte(strings.Repeat("1\n2\n", 2000))) {
		t.Errorf("%d bytes arrived, out of order", len(got))
	}
}

func TestCappedOutputOfAFlood(t *testing.T) {
	const size = 50 << 20
	cmd, _ := play(t, "say first flood 52428800 say last")
	capture := contain.NewCapture(12)
	cmd.Stdout = capture
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
	if head, tail, dropped := capture.Parts(); string(head) != "first\n" || string(tail) != "\nlast\n" || dropped != size-1 {
		t.Errorf("got %q, %q and %d dropped", head, tail, dropped)
	}
}
