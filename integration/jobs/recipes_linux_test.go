package jobs

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

// The stand-ins wait for the file "go", so that two copies of a recipe overlap.
const (
	fakeNPM = `#!/bin/sh
case $* in
"run dev") exec fixture "$DIR" on TERM [ pause 50ms touch web-stopped exit 0 ] publish web await serve occupy "$PORT" hang ;;
"run e2e") exec fixture "$DIR" publish e2e await go exit 3 ;;
esac
`
	fakePostgres = `#!/usr/bin/python3
import os, signal, socket, sys
def stop(*_):
    open("in-order" if os.path.exists("web-stopped") else "too-early", "w")
    sys.exit()
signal.signal(signal.SIGINT, stop)
socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"READY=1", os.environ["NOTIFY_SOCKET"].replace("@", "\0"))
signal.pause()
`
)

func recipe(t *testing.T, heading string) string {
	_, section, _ := strings.Cut(testbed.Read(t, "../../docs/recipes.md"), "## "+heading)
	block := regexp.MustCompile("(?s)```[a-z]+\n(.*?)```").FindStringSubmatch(section)
	if block == nil {
		t.Fatalf("there is no recipe %q", heading)
	}
	return block[1]
}

func matches(text, pattern string) (found []string) {
	for _, match := range regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func quoted(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func TestRecipes(t *testing.T) {
	t.Parallel()
	if n := strings.Count(testbed.Read(t, "../../docs/recipes.md"), "```"); n != 2*5 {
		t.Errorf("this test knows 5 recipes, and the page has %d", n/2)
	}
	// Each step has a shell of its own, which is told its PID for a cancellation. After a failure, the conditional ones run.
	gitHub := "export RUNNER_TEMP=$PWD GITHUB_ENV=$PWD/env; status=0\n"
	for _, step := range matches(recipe(t, "GitHub"), `run: (.*)$`) {
		gitHub += "bash -e -c " + quoted("echo $$ >shell; "+step+"; exit") + " || status=$?; export $(cat env)\n"
	}
	script, after, _ := strings.Cut(recipe(t, "GitLab"), "after_script")
	shell := func(lines string) string {
		return "bash -e -c " + quoted("echo $$ >shell\n"+strings.Join(matches(lines, `^    - (.*)$`), "\n")+"; exit")
	}
	gitLab := "CI_JOB_ID=test-$$; export CONTAIN_STATE_DIR=" + matches(script, `CONTAIN_STATE_DIR: (.*)$`)[0] + "\n" + shell(script) + "; status=$?\n" + shell(after)

	for name, c := range map[string]struct {
		script string
		tests  bool // it runs them, and they fail with 3
	}{
		"shell":  {"TMPDIR=$PWD sh -e -c " + quoted("echo $$ >shell\n"+recipe(t, "A script")), true},
		"GitHub": {gitHub + "exit $status", true},
		"GitLab": {gitLab + "; exit $status", true},
		"Python": {"/usr/bin/python3 -c " + quoted(recipe(t, "A Python")), false},
		"Node":   {"node --input-type=module -e " + quoted(recipe(t, "A Node")), false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			state := testbed.Dir(t) + "/state"
			begin := func() (*user, *exec.Cmd) {
				u := newUser(t)
				testbed.WriteProgram(t, u.Path("npm"), []byte(fakeNPM))
				testbed.WriteProgram(t, u.Path("postgres"), []byte(fakePostgres))
				u.env = append(u.env, "CONTAIN_STATE_DIR="+state, "DIR="+u.Dir, "PORT="+testbed.FreePort(t, "127.0.0.1"))
				cmd := u.shell("PATH=$PWD:$PATH\n" + c.script)
				cmd.Stderr = os.Stderr
				testbed.Start(t, cmd)
				u.Await("web")
				return u, cmd
			}
			first, firstCmd := begin()
			second, secondCmd := begin()
			first.Tell("serve")
			if c.tests {
				first.Await("e2e")
			}
			first.Tell("go")
			_ = testbed.Within(t, "the first copy", firstCmd.Wait)
			first.AssertGone()
			if status := firstCmd.ProcessState.ExitCode(); (status == 3) != c.tests || (status != 0 && !c.tests) || (name == "shell" && !first.Has("in-order")) {
				t.Errorf("status %d; the database stopped after the server: %t", status, first.Has("in-order"))
			}
			second.Await("web")
			second.Tell("serve")
			if c.tests { // cancel it
				second.Await("e2e")
				pid, _ := strconv.Atoi(testbed.Read(t, second.Path("shell")))
				second.Watch("shell", pid).Signal(syscall.SIGKILL)
			} else {
				second.Tell("go")
			}
			_ = testbed.Within(t, "the second copy", secondCmd.Wait)
			second.AwaitGone()
		})
	}
}
