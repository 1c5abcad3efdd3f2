package sandbox_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/internal/test/testbed/tty"
)

func onConsole(t *testing.T, cmd *exec.Cmd) *tty.Terminal {
	cmd.Env = append(os.Environ(), "PS1=prompt> ", "TERM=dumb", "HISTFILE=/dev/null")
	return tty.Start(t, cmd, 31, 300)
}

func TestCannotTypeIntoTheTerminal(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		dir := testbed.Dir(t)
		if onConsole(t, c.run(t, dir, attempt(t), "type")).Wait() != 0 {
			testbed.SkipFor(t, testbed.VM, "this host refuses TIOCSTI anyway")
		}
		onConsole(t, c.sandbox(t, dir, attempt(t), "type")).See("operation not permitted")
	})
}

func TestTerminalIsPrivate(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		run := c.sandbox(t, testbed.Dir(t), "--env", "OUTER", "sh", "-c", `[ -t 0 ] && [ "$(stat -Lc %t:%T /dev/stdin)" != "$OUTER" ] && echo private`)
		outer := append([]string{"sh", "-c", `export OUTER=$(stat -Lc %t:%T /dev/stdin); exec "$@"`, "sh"}, run.Args...)
		onConsole(t, c.command(run.Dir, outer...)).See("private")
	})
}

func TestInteractiveShell(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		shell := onConsole(t, c.sandbox(t, testbed.Dir(t), "--env", "PS1", "bash", "--norc"))
		shell.See("prompt> ")
		shell.Enter("stty size </dev/tty\n", "31 300")
		shell.Enter("tty\n", "\n/dev/")
		const job = `sh -c 'echo $((6*7)); exec cat'` + "\n"
		shell.Enter(job, "42")
		shell.Enter("\x1a", "Stopped")
		shell.Enter("kill -9 %1; wait; echo $((7*7))\n", "49")
		shell.Enter(job, "42")
		shell.Enter("\x03", "prompt> ")
		shell.Enter("exit 3\n", "exit")
		if status := shell.Wait(); status != 3 {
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
		shell.See("prompt> ")
		shell.Enter(strings.Join(c.run(t, dir, "--pid-namespace", "sh", "job").Args, " ")+"\n", "started")
		shell.Enter("\x1a", "Stopped")
		shell.Enter("fg\n", "sh job")
		shell.Enter("more\n", "got more")
		shell.Enter("\x03", "prompt> ")
		shell.Enter("echo status $?; exit\n", "status 4")
		shell.Wait()
	})
}
