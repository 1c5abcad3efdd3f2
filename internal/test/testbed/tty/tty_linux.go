// Package tty runs a command on a terminal of the test's own. It is apart from
// testbed because it imports contain, whose parts are tested with testbed.
package tty

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

// A Terminal is a keyboard and a screen.
type Terminal struct {
	Master *os.File
	Screen *contain.Capture

	t    testing.TB
	cmd  *exec.Cmd
	seen int
}

// Start starts cmd on a new terminal, and kills it when the test ends.
func Start(t testing.TB, cmd *exec.Cmd, rows, columns uint16) *Terminal {
	t.Helper()
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: rows, Cols: columns})
	testbed.Check(t, err)
	term := &Terminal{Master: master, Screen: contain.NewCapture(1 << 20), t: t, cmd: cmd}
	go io.Copy(term.Screen, master) //nolint:errcheck // it ends in EIO
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_, _ = cmd.Process.Wait() // the test may have reaped it
		master.Close()
		if t.Failed() {
			t.Logf("the screen: %q", term.Screen)
		}
	})
	return term
}

// Press types keys.
func (term *Terminal) Press(keys string) {
	term.t.Helper()
	_, err := term.Master.WriteString(keys)
	testbed.Check(term.t, err)
}

// See waits for text to appear after what has been seen so far.
func (term *Terminal) See(text string) {
	term.t.Helper()
	testbed.Await(term.t, fmt.Sprintf("%q on the screen", text), func() bool {
		at := strings.Index(term.Screen.String()[term.seen:], text)
		if at >= 0 {
			term.seen += at + len(text)
		}
		return at >= 0
	})
}

// Enter types keys, and waits for text to appear after what was on the screen before them.
func (term *Terminal) Enter(keys, text string) {
	term.t.Helper()
	term.seen = len(term.Screen.String())
	term.Press(keys)
	term.See(text)
}

// Wait waits for the command, and returns its [testbed.Status].
func (term *Terminal) Wait() int {
	term.t.Helper()
	_ = testbed.Within(term.t, "the command to exit", term.cmd.Wait)
	return testbed.Status(term.cmd.ProcessState)
}
