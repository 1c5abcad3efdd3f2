package core_test

import (
	"bytes"
	"errors"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

// slowSort prints nothing until its input has ended, and then works for longer than the linger.
const slowSort = `sort -n | { read -r first; for ((end = SECONDS + 2; SECONDS < end; )); do :; done; echo "$first"; cat; }`

func TestFiltersFinish(t *testing.T) {
	t.Parallel()
	want, err := exec.Command("seq", "50000").Output()
	testbed.Check(t, err)
	for name, c := range map[string]struct {
		script    string
		arrange   func(*contain.Cmd)
		leftovers int
	}{
		"a process substitution":   {script: "exec > >(" + slowSort + "); seq 50000"},
		"a FIFO":                   {script: "mkfifo p; (" + slowSort + ") <p & seq 50000 >p"},
		"one that rests first":     {script: `exec > >(all=$(cat); sleep 0.6; echo "$all"); seq 50000`},
		"with no cgroup":           {"exec > >(" + slowSort + "); seq 50000", func(c *contain.Cmd) { c.Backend = "subreaper" }, 0},
		"when leftovers are kept":  {"exec > >(" + slowSort + "); seq 50000", func(c *contain.Cmd) { c.Leftovers = contain.KeepLeftovers }, 0},
		"in a sandbox":             {"exec > >(" + slowSort + "); seq 50000", func(c *contain.Cmd) { c.Sandbox = &contain.Sandbox{} }, 0},
		"behind a daemon":          {script: "exec > >(" + slowSort + "); sleep 100 & seq 50000", leftovers: 1},
		"behind a stubborn daemon": {"exec > >(" + slowSort + "); (trap '' TERM; exec sleep 100) & seq 50000", func(c *contain.Cmd) { c.Grace = time.Second }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := contain.CommandContext(testbed.Context(t), "bash", "-c", c.script)
			if cmd.Dir = t.TempDir(); c.arrange != nil {
				c.arrange(cmd)
			}
			if cmd.Sandbox != nil {
				testbed.NeedSandbox(t)
			}
			got, err := cmd.Output()
			if err != nil || !bytes.Equal(got, want) || cmd.Result.LeftoverCount != c.leftovers {
				t.Errorf("got %d of %d bytes, %v, and the leftovers %+v", len(got), len(want), err, cmd.Result.Leftovers)
			}
		})
	}
}

func TestFilterWaitsForASlowReader(t *testing.T) {
	t.Parallel()
	cmd := contain.CommandContext(testbed.Context(t), "bash", "-c", "exec > >(sort); seq 100000")
	pipe, err := cmd.StdoutPipe()
	testbed.Check(t, err)
	testbed.Check(t, cmd.Start())
	<-time.After(testbed.Margin) // this reader is slower than an idle filter is waited for
	out, _ := io.ReadAll(pipe)
	if err := cmd.Wait(); err != nil || bytes.Count(out, []byte("\n")) != 100000 {
		t.Errorf("got %d bytes and %v", len(out), err)
	}
}

func TestFilterThatIsCutOffFailsTheRun(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags, script, says string
		status              int
	}{
		"it never reads":  {"", "exec > >(sleep 100); echo lost", "the output of bash was cut short", 125},
		"a timeout holds": {"--timeout 3", "exec > >(cat; while :; do :; done); echo", "timed out", 124},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := prepare(t, c.flags, "")
			r.cmd.Args = append(r.cmd.Args[:len(r.cmd.Args)-2], "bash", "-c", c.script)
			if result := r.start().expect(c.status, "exit"); !result.OutputTruncated || !strings.Contains(r.stderr.String(), c.says) {
				t.Errorf("it said %q, and reported %+v", &r.stderr, result)
			}
		})
	}
}

func TestDaemonWithAPipeIsNoFilter(t *testing.T) {
	t.Parallel()
	const spin = "while :; do :; done"
	for name, script := range map[string]string{
		"it is idle":                        "exec 3> >(sleep 100)",
		"it never reads its input":          "sleep 100 <<<x &",
		"it spins, and prints nowhere":      "echo password | (" + spin + ") >/dev/null &",
		"it writes a heartbeat":             "echo password | (read -r; for ((i = 0; i < 1000; i++)); do echo; sleep 0.05; done) &",
		"it has the workload's input":       "(" + spin + ") <&0 &",
		"its output has no reader":          "coproc { " + spin + "; }",
		"it is the child of another daemon": "(: | (" + spin + "); :) &",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := contain.Command("bash", "-c", script)
			cmd.Stdin, cmd.Timeout = strings.NewReader("unread"), testbed.Patience()
			err := cmd.Run()
			if r := cmd.Result; err != nil || r.OutputTruncated || r.LeftoverCount == 0 {
				t.Errorf("Run = %v, Result %+v", err, r)
			}
		})
	}
}

// A slowWriter takes a while over each write, and notes when each began and ended.
type slowWriter chan time.Time

func (w slowWriter) Write(p []byte) (int, error) {
	w <- time.Now()
	<-time.After(300 * time.Millisecond)
	w <- time.Now()
	return len(p), nil
}

func TestSlowWriterIsLeftAloneAfterWait(t *testing.T) {
	t.Parallel()
	writes := make(slowWriter, 1000)
	cmd := contain.Command("yes")
	cmd.Stdout, cmd.Timeout = writes, time.Second
	err := cmd.Run()
	returned := time.Now()
	<-time.After(time.Second) // in which further writes would show
	var times []time.Time
	for len(writes) > 0 {
		times = append(times, <-writes)
	}
	if !errors.Is(err, contain.ErrTimeout) || len(times) == 0 || slices.ContainsFunc(times, returned.Before) {
		t.Errorf("Run = %v at %v, with writes at %v", err, returned, times)
	}
}
