package sandbox_test

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/testbed"
)

// A console is a terminal of the test's own, with a command on it.
type console struct {
	t      *testing.T
	cmd    *exec.Cmd
	master *os.File
	screen *contain.Capture
}

func onConsole(t *testing.T, cmd *exec.Cmd) *console {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.Env = append(os.Environ(), "PS1=prompt> ", "TERM=dumb", "HISTFILE=/dev/null")
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 31, Cols: 300})
	check(t, err)
	c := &console{t, cmd, master, contain.NewCapture(1 << 16)}
	go io.Copy(c.screen, master) //nolint:errcheck // it ends in EIO
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		master.Close()
		if t.Failed() {
			t.Logf("the screen:\n%s", c.screen)
		}
	})
	return c
}

// enter types keys, and waits for the screen to show want.
func (c *console) enter(keys, want string) {
	c.t.Helper()
	seen := len(c.screen.String())
	if keys == "" {
		seen = 0
	}
	_, err := c.master.WriteString(keys)
	check(c.t, err)
	testbed.Await(c.t, "the screen to show "+want, func() bool { return strings.Contains(c.screen.String()[seen:], want) })
}

func (c *console) status() int {
	_ = testbed.Within(c.t, "the command to exit", c.cmd.Wait)
	return c.cmd.ProcessState.ExitCode()
}

func TestCannotTypeIntoTheTerminal(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		dir := testbed.Dir(t)
		if onConsole(t, c.run(t, dir, attempt(t), "type")).status() != 0 {
			testbed.SkipFor(t, testbed.VM, "this host refuses TIOCSTI anyway")
		}
		onConsole(t, c.sandbox(t, dir, attempt(t), "type")).enter("", "operation not permitted")
	})
}

func TestTerminalIsPrivate(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		run := c.sandbox(t, testbed.Dir(t), "sh", "-c", `[ -t 0 ] && [ "$(stat -Lc %t:%T /dev/stdin)" != "$OUTER" ] && echo private`)
		outer := append([]string{"sh", "-c", `export OUTER=$(stat -Lc %t:%T /dev/stdin); exec "$@"`, "sh"}, run.Args...)
		onConsole(t, c.command(run.Dir, outer...)).enter("", "private")
	})
}

func TestInteractiveShell(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		shell := onConsole(t, c.sandbox(t, testbed.Dir(t), "bash", "--norc"))
		shell.enter("", "prompt> ")
		shell.enter("stty size </dev/tty\n", "31 300")
		shell.enter("tty\n", "\n/dev/")
		const job = `sh -c 'echo $((6*7)); exec cat'` + "\n"
		shell.enter(job, "42")
		shell.enter("\x1a", "Stopped")
		shell.enter("kill -9 %1; wait; echo $((7*7))\n", "49")
		shell.enter(job, "42")
		shell.enter("\x03", "prompt> ")
		shell.enter("exit 3\n", "exit")
		if status := shell.status(); status != 3 {
			t.Errorf("status %d, want 3", status)
		}
	})
}

// With a PID namespace alone, the workload shares the caller's terminal and job.
func TestJobControlThroughNamespace(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) {
		dir := testbed.Dir(t)
		writeFile(t, dir+"/job", `trap 'echo interrupted; exit 4' INT; echo started; while read line </dev/tty; do echo "got $line"; done`)
		shell := onConsole(t, c.command(dir, "bash", "--norc"))
		shell.enter("", "prompt> ")
		shell.enter(strings.Join(c.run(t, dir, "--pid-namespace", "sh", "job").Args, " ")+"\n", "started")
		shell.enter("\x1a", "Stopped")
		shell.enter("fg\n", "sh job")
		shell.enter("more\n", "got more")
		shell.enter("\x03", "prompt> ")
		shell.enter("echo status $?; exit\n", "status 4")
		shell.status()
	})
}
