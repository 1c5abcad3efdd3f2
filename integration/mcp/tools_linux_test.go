package mcp_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestRun(t *testing.T) {
	t.Parallel()
	c := connect(t)
	r := c.call("run", arguments{"command": `printf '\033[31mred\033[0m\a\tcaf\351\r\n'; echo warning >&2; exit 3`})
	if r.Output != "red\tcaf\ufffd\r\nwarning\n" || *r.ExitCode != 3 || r.Reason != "exit" || r.ID != "" ||
		r.text != r.Output+"[Exit code 3. Bytes that are not UTF-8 are shown as U+FFFD.]" {
		t.Errorf("got %+v", r)
	}
	if r = c.call("run", arguments{"command": "kill -KILL $$"}); *r.ExitCode != 137 || r.Reason != "signal" {
		t.Errorf("got %+v", r)
	}
	c.run("mkdir sub; echo lasting >/tmp/note")
	if r = c.call("run", arguments{"command": "pwd; cat /tmp/note", "cwd": "sub"}); r.Output != c.Path("sub")+"\nlasting\n" {
		t.Errorf("got %+v", r)
	}
}

func TestNoCallWidensTheSandbox(t *testing.T) {
	t.Parallel()
	c, outside := connect(t), testbed.Dir(t)
	testbed.Check(t, os.WriteFile(outside+"/secret", []byte("made up"), 0o644))
	if r := c.call("run", arguments{"command": "cat " + outside + "/secret; echo x >.git/hooks/pre-commit"}); strings.Contains(r.Output, "made up") || c.Has(".git/hooks/pre-commit") {
		t.Errorf("got %+v", r)
	}
	if r, err := c.try(testbed.Context(t), "run", arguments{"command": "cat secret", "cwd": outside}); err != nil || !r.refused || !strings.Contains(r.text, outside) {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestBadArgumentsAreToolErrors(t *testing.T) {
	t.Parallel()
	c := connect(t)
	for want, call := range map[string]struct {
		tool string
		args arguments
	}{
		"command is empty":     {"run", arguments{"command": " "}},
		"command":              {"run", arguments{}},
		"sandbox":              {"run", arguments{"command": "true", "sandbox": false}},
		"timeout_s is -1":      {"run", arguments{"command": "true", "timeout_s": -1}},
		"wait_s":               {"run", arguments{"command": "true", "wait_s": "long"}},
		"max_output_bytes is":  {"run", arguments{"command": "true", "max_output_bytes": 1 << 21}},
		"command has 200000":   {"run", arguments{"command": strings.Repeat("x", 200000)}},
		"NUL":                  {"run", arguments{"command": "a\x00b"}},
		"absent in the job":    {"run", arguments{"command": "true", "cwd": "absent"}},
		`has the id "c99"`:     {"poll", arguments{"id": "c99"}},
		`has the id "nothing"`: {"stop", arguments{"id": "nothing"}},
	} {
		if r, err := c.try(testbed.Context(t), call.tool, call.args); err != nil || !r.refused || !strings.Contains(r.text, want) {
			t.Errorf("want %q, got %.200q, %v", want, r.text, err)
		}
	}
}

func TestPollAnswersAPrompt(t *testing.T) {
	t.Parallel()
	c := connect(t)
	for _, tty := range []bool{false, true} {
		first := c.call("run", arguments{"command": `test -t 0 && echo terminal; printf 'name? '; read name; cat; echo "hello $name"`, "wait_s": 0, "tty": tty, "keep_input_open": true})
		if !strings.Contains(first.Output, "name? ") {
			first.Output += c.pollUntil(first.ID, "name? ")
		}
		last := c.call("poll", arguments{"id": first.ID, "input": "you\n\x04", "wait_s": testbed.Patience().Seconds()})
		if strings.Contains(first.Output, "terminal") != tty || !strings.HasSuffix(last.Output, "hello you\n") || strings.Contains(last.Output, "name?") || last.Reason != "exit" {
			t.Errorf("tty %t: %+v, then %+v", tty, first, last)
		}
		if r, _ := c.try(testbed.Context(t), "poll", arguments{"id": first.ID}); !r.refused {
			t.Errorf("its id is still good: %+v", r)
		}
	}
}

func TestFloodKeepsBothEnds(t *testing.T) {
	t.Parallel()
	c := connect(t)
	for _, size := range []int64{1000, 20 << 20} {
		r := c.call("run", arguments{"command": fmt.Sprintf("echo first; yes | head -c %d; echo last", size), "max_output_bytes": 100})
		if !strings.HasPrefix(r.Output, "first\n") || !strings.HasSuffix(r.Output, "last\n") || r.DroppedBytes != size+11-100 || len(r.Output) > 150 {
			t.Errorf("got %+v", r)
		}
	}
}

func TestCharacterSplitBetweenPolls(t *testing.T) {
	t.Parallel()
	c := connect(t)
	for _, halves := range [][2]string{{`\303`, `\251`}, {`\033[3`, `1mé`}} {
		r := c.call("run", arguments{"command": fmt.Sprintf(`printf 'a%s'; read _; printf '%s'`, halves[0], halves[1]), "wait_s": 0, "keep_input_open": true})
		if r.Output == "" {
			r.Output = c.pollUntil(r.ID, "a")
		}
		if r.Output += c.call("poll", arguments{"id": r.ID, "input": "\n", "wait_s": testbed.Patience().Seconds()}).Output; r.Output != "aé" {
			t.Errorf("got %q", r.Output)
		}
	}
}

func TestBackgroundProcessStaysAndIsListed(t *testing.T) {
	t.Parallel()
	c := connect(t)
	r := c.call("run", arguments{"command": testbed.Fixture(t) + " . listen server publish server hang & until [ -e server.pid ]; do :; done"})
	if r.Reason != "exit" || !r.noted("Still running in the background: fixture") {
		t.Errorf("got %+v", r)
	}
	listed := c.call("list", nil)
	if len(listed.Processes) != 1 || len(listed.Commands) != 0 ||
		fmt.Sprint(listed.Processes[0].PID, " ", listed.Processes[0].Ports[0], "\n") != c.run("echo $(cat server.pid) $(cat server.port)") {
		t.Fatalf("got %+v", listed)
	}
	c.run(fmt.Sprint("kill ", listed.Processes[0].PID))
	testbed.Await(t, "the list to be empty", func() bool { return strings.HasPrefix(c.call("list", nil).text, "Nothing is running.") })
}

func TestListIsBounded(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.run("for i in $(seq 110); do sleep 100 & done; " + testbed.Fixture(t) + " . listen server publish server hang & until [ -e server.pid ]; do :; done")
	if r := c.call("list", nil); len(r.Processes) != 100 || len(r.Processes[0].Ports) != 1 || !strings.HasSuffix(r.text, "11 more processes are not listed.") {
		t.Errorf("got %+v", r)
	}
}

func TestResultSaysWhyTheJobEnded(t *testing.T) {
	t.Parallel()
	const want = "the sandbox used up its CPU time"
	c := connect(t, "--cpu-time", "300ms")
	if r := c.call("run", arguments{"command": "while :; do :; done", "wait_s": 100}); !strings.Contains(r.text, want) {
		t.Errorf("got %+v", r)
	}
	if r, err := c.try(testbed.Context(t), "run", arguments{"command": "true"}); err != nil || !r.refused || !strings.Contains(r.text, want) {
		t.Errorf("got %+v, %v", r, err)
	}
	c.Close()
	if c.server.ProcessState.ExitCode() != 125 {
		t.Errorf("the server ended with %v", c.server.ProcessState)
	}
}

func TestOnlyTheProtocolReachesStdout(t *testing.T) {
	t.Parallel()
	server := serverIn(t, testbed.Dir(t), "--events", "/dev/stdout")
	server.Stderr = nil
	if out, err := server.Output(); server.ProcessState.ExitCode() != 125 || len(out) > 0 {
		t.Errorf("%v, with %q", err, out)
	}
}

func TestTimeoutSaysWhatWasWaitedFor(t *testing.T) {
	t.Parallel()
	r := connect(t).call("run", arguments{"command": "(setsid sleep 100 &) | cat", "timeout_s": testbed.Margin.Seconds()})
	if r.Reason != "timeout" || !regexp.MustCompile(`timed out after 3s.* cat \(pid \d+\) waits for a pipe that sleep`).MatchString(r.text) {
		t.Errorf("got %+v", r)
	}
}

func TestCallsRunSideBySideAndSendProgress(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.run("mkfifo /tmp/meeting")
	first := make(chan reply, 1)
	go func() {
		r, _ := c.try(t.Context(), "run", arguments{"command": "cat /tmp/meeting", "wait_s": 100})
		first <- r
	}()
	testbed.Receive(t, "progress", c.progress)
	c.run("echo met >/tmp/meeting")
	if r := testbed.Receive(t, "the first call", first); r.Output != "met\n" {
		t.Errorf("got %+v", r)
	}
}

func TestCommandsAreBounded(t *testing.T) {
	t.Parallel()
	c := connect(t)
	var last reply
	for range 64 {
		last = c.call("run", arguments{"command": "read _", "wait_s": 0, "keep_input_open": true})
	}
	if r, _ := c.try(testbed.Context(t), "run", arguments{"command": "true"}); !r.refused || !strings.Contains(r.text, "64 commands") {
		t.Errorf("got %+v", r)
	}
	c.call("stop", arguments{"id": last.ID})
	c.run("true")
}

func TestOversizedMessageEndsTheServer(t *testing.T) {
	t.Parallel()
	server := serverIn(t, testbed.Dir(t))
	var stderr strings.Builder
	server.Stdin, server.Stderr = strings.NewReader(`{"a":"`+strings.Repeat("x", 8<<20)), &stderr
	var out []byte
	testbed.Within(t, "the server to end", func() (err error) { out, err = server.Output(); return err })
	if server.ProcessState.ExitCode() != 125 || len(out) > 0 || strings.Count(stderr.String(), "\n") != 1 {
		t.Errorf("%v, with %q and %q", server.ProcessState, out, &stderr)
	}
}

func TestResultSaysWhatWasRefused(t *testing.T) {
	t.Parallel()
	outside := testbed.Dir(t)
	testbed.Check(t, os.WriteFile(outside+"/data", nil, 0o644))
	c := connect(t, "--explain")
	if r := c.call("run", arguments{"command": "cat " + outside + "/data"}); !r.noted("The sandbox refused to read " + outside + "/data; the user can allow that with --read") {
		t.Errorf("got %+v", r)
	}
	if r := c.call("run", arguments{"command": "true"}); strings.Contains(r.text, outside) {
		t.Errorf("the next command is blamed too: %+v", r)
	}
}

func TestSessionUnderAnOverlayCanBeReviewed(t *testing.T) {
	t.Parallel()
	c := connect(t, "--overlay", "review")
	c.run("echo new >made")
	c.run("test -e made")
	testbed.Check(t, c.Close())
	diff := exec.Command(testbed.Contain(t), "diff", "review")
	diff.Dir, diff.Env = c.server.Dir, c.server.Env
	if out, err := diff.CombinedOutput(); err != nil || !strings.Contains(string(out), "made") || c.Has("made") {
		t.Errorf("%v: %s; the real file exists: %t", err, out, c.Has("made"))
	}
}
