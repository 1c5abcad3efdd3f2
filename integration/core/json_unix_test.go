//go:build unix

package core_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

type runObject struct {
	Version        int
	Report         report.Report
	Stdout, Stderr string
	StdoutDropped  int64 `json:"stdout_dropped_bytes"`
	StderrDropped  int64 `json:"stderr_dropped_bytes"`
	StdoutReplaced bool  `json:"stdout_replaced"`
	StderrReplaced bool  `json:"stderr_replaced"`
}

func containRun(t *testing.T, flags string, command ...string) (stdout []byte, status int) {
	t.Helper()
	cmd := exec.CommandContext(testbed.Context(t), testbed.Contain(t), slices.Concat([]string{"run"}, strings.Fields(flags), []string{"--"}, command)...)
	stdout, _ = cmd.Output()
	return stdout, testbed.Status(cmd.ProcessState)
}

func runJSON(t *testing.T, flags string, command ...string) (o runObject, status int) {
	t.Helper()
	stdout, status := containRun(t, "--json "+flags, command...)
	if err := json.Unmarshal(stdout, &o); err != nil || o.Version != 1 || !utf8.Valid(stdout) {
		t.Fatalf("%v in %.300q", err, stdout)
	}
	return o, status
}

func TestJSONIsPrintedOnEveryEnding(t *testing.T) {
	for name, c := range map[string]struct {
		flags, program, script string
		reason                 report.Reason
		status                 int
		stdout                 string
	}{
		"exit":          {"", "sh", "echo out; exit 3", report.Exit, 3, "out\n"},
		"signal":        {"", "sh", "echo out; kill -TERM $$", report.Signal, -15, "out\n"},
		"timeout":       {"--timeout 100ms", "sh", "sleep 100", report.Timeout, 124, ""},
		"leftovers":     {"--leftovers fail --linger 0", "sh", "sleep 100 & echo out", report.Exit, 123, "out\n"},
		"not found":     {"", "no-such-program", "", report.StartFailed, 127, ""},
		"a bad flag":    {"--timeout soon", "sh", "", report.StartFailed, 125, ""},
		"a bad setting": {"--idle-on cpu", "sh", "", report.StartFailed, 125, ""},
	} {
		t.Run(name, func(t *testing.T) {
			o, status := runJSON(t, c.flags, c.program, "-c", c.script)
			if o.Report.Reason != c.reason || status != c.status || o.Stdout != c.stdout || (o.Report.Error != nil) != (c.reason == report.StartFailed) {
				t.Errorf("status %d and %+v", status, o)
			}
		})
	}
}

func TestJSONAfterAStopRequest(t *testing.T) {
	r := prepare(t, "--json", "say out publish leader hang").start()
	r.await("leader")
	r.host.Signal(syscall.SIGTERM)
	r.expect(-int(syscall.SIGTERM), report.Canceled)
	var o runObject
	if err := json.Unmarshal(r.stdout.Bytes(), &o); err != nil || o.Stdout != "out\n" || o.Report.Reason != report.Canceled {
		t.Errorf("%v in %q", err, &r.stdout)
	}
}

func TestJSONKeepsBothEndsOfAFlood(t *testing.T) {
	const flood = 50 << 20
	o, _ := runJSON(t, "", "sh", "-c", fmt.Sprintf("echo first; yes | head -c %d; echo last; echo small >&2", flood))
	if !strings.HasPrefix(o.Stdout, "first\ny\n") || !strings.HasSuffix(o.Stdout, "y\nlast\n") || o.StdoutDropped != flood+11-1<<20 ||
		len(o.Stdout) > 1<<20+100 || o.Stderr != "small\n" || o.StderrDropped != 0 {
		t.Errorf("%d bytes are kept and %d dropped; stderr is %q", len(o.Stdout), o.StdoutDropped, o.Stderr)
	}
}

func TestJSONSaysWhenBytesWereReplaced(t *testing.T) {
	o, _ := runJSON(t, "", "sh", "-c", `printf 'a\377b'; printf '\303\251\033[2J' >&2`)
	if o.Stdout != "a\ufffdb" || !o.StdoutReplaced || o.Stderr != "é\x1b[2J" || o.StderrReplaced {
		t.Errorf("got %+v", o)
	}
	// A cut between the bytes of a character is no fault of the command's.
	if o, _ = runJSON(t, "--max-output 6", "printf", "éééééé"); o.StdoutReplaced || o.StdoutDropped != 8 {
		t.Errorf("got %+v", o)
	}
}

// The streams are escaped in blocks, which end within characters and runs of bad bytes.
func TestJSONKeepsAnyText(t *testing.T) {
	random, file := rand.New(rand.NewPCG(1, 2)), testbed.Dir(t)+"/text"
	bits := []string{"a", `"`, `\`, "\n", "\x00", "\x7f", "\u009b", "é", "語", "😀", "\U000e0001", "\u2028", "\ufffd", "\xff", "\xf0\x9f", "\x80"}
	var text strings.Builder
	for text.Len() < 4<<20 {
		text.WriteString(bits[random.IntN(len(bits))])
	}
	text.WriteString("a\xe8\xaa")
	testbed.Check(t, os.WriteFile(file, []byte(text.String()), 0o644))
	if o, _ := runJSON(t, "--max-output 8M", "cat", file); o.Stdout != strings.ToValidUTF8(text.String(), "\ufffd") || !o.StdoutReplaced {
		t.Errorf("%d bytes became %d others", text.Len(), len(o.Stdout))
	}
	if raw, _ := containRun(t, "--json", "cat", file); strings.ContainsAny(string(raw), "\x00\x7f\u009b\u2028\U000e0001") {
		t.Error("a control character is not escaped")
	}
}

func TestMaxOutputAlone(t *testing.T) {
	for text, want := range map[string]string{"0123456789": "0123456789", "01234abcde56789": "01234\n... omitting 5 bytes ...\n56789"} {
		if got, status := containRun(t, "--max-output 10", "printf", text); string(got) != want || status != 0 {
			t.Errorf("%s: got %q and status %d", text, got, status)
		}
	}
}
