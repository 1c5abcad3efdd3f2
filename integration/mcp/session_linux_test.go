package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/contain/contain/internal/test/testbed"
)

// patient is a wait_s that no test should use up.
func patient() float64 { return 2 * testbed.Patience().Seconds() }

func TestCommandsFinish(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.run("for i in $(seq 40); do git commit -q --allow-empty -m $i; done")
	for _, args := range []arguments{
		{"command": "test ! -p /dev/stdin && cat"}, // as rg asks before it searches the directory
		{"command": "git shortlog -sn"},
		{"command": "git log", "tty": true},
		{"command": "git commit --amend --allow-empty", "tty": true},
		{"command": "! printf 'protocol=https\\nhost=example.com\\n' | git credential fill", "tty": true},
		{"command": `test "$(wc -c)" = 100000`, "input": strings.Repeat("x", 100000)},
	} {
		if r := c.call("run", args); r.ExitCode == nil || *r.ExitCode != 0 {
			t.Errorf("%s: %s", args["command"], r.text)
		}
	}
	r := c.call("run", arguments{"command": "sleep 100", "wait_s": 0})
	c.refused("run it with keep_input_open", "poll", arguments{"id": r.ID, "input": "x"})
}

func TestPollReturnsWhenInputIsAwaitedAgain(t *testing.T) {
	t.Parallel()
	c := connect(t)
	repls := map[string]string{"bash": `while read -r n; do sleep 0.2; echo "is $((n * 2))"; done`}
	if _, err := exec.LookPath("node"); err == nil { // which waits in epoll
		repls["node"] = `node -e 'readline.createInterface(process.stdin).on("line", n => console.log("is " + n * 2))'`
	}
	for name, repl := range repls {
		for _, tty := range []bool{false, true} {
			r := c.call("run", arguments{"command": repl, "keep_input_open": true, "tty": tty, "wait_s": patient()})
			for n := 21; n < 24 && r.Waiting; n++ {
				r = c.call("poll", arguments{"id": r.ID, "input": fmt.Sprintln(n), "wait_s": patient()})
				if !strings.HasSuffix(r.Output, fmt.Sprintln("is", n*2)) {
					t.Errorf("%s, tty %t: got %+v", name, tty, r)
				}
			}
			if !r.Waiting || !r.noted("waiting for input") || c.call("stop", arguments{"id": r.ID}).Reason != "canceled" {
				t.Errorf("%s, tty %t: got %+v", name, tty, r)
			}
		}
	}
	if r := c.call("run", arguments{"command": "sleep 100 | cat", "keep_input_open": true, "wait_s": 0.3}); r.Waiting {
		t.Errorf("a wait for another pipe is taken for one for input: %+v", r)
	}
}

func TestCancelledPollOnlyStopsWaiting(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.run("mkfifo /tmp/go")
	first := c.call("run", arguments{"command": "echo before; cat /tmp/go", "wait_s": 0})
	ctx, cancel := context.WithCancel(t.Context())
	gaveUp := make(chan error, 1)
	go func() {
		_, err := c.try(ctx, "poll", arguments{"id": first.ID, "wait_s": patient()})
		gaveUp <- err
	}()
	testbed.Receive(t, "progress", c.progress)
	cancel()
	testbed.Receive(t, "the client to give up", gaveUp)
	told := c.call("run", arguments{"command": "echo after >/tmp/go"})
	testbed.Await(t, "the news of its end", func() bool {
		return told.noted(first.ID+" has ended. Exit code 0.") || c.call("list", nil).noted(first.ID+" has ended. Exit code 0.")
	})
	if r := c.call("poll", arguments{"id": first.ID}); first.Output+r.Output != "before\nafter\n" || r.Reason != "exit" {
		t.Errorf("got %+v, then %+v", first, r)
	}
}

func TestTextIsExact(t *testing.T) {
	t.Parallel()
	const text = "dos\r\npage\f\nمی\u200cخواهم\n50%\r100%\n\ufeff\ue000\n"
	c := connect(t)
	testbed.Check(t, os.WriteFile(c.Path("file"), []byte(text), 0o644))
	for _, tty := range []bool{false, true} {
		if r := c.call("run", arguments{"command": `printf '\033]0;title\a\033[1m'; cat file`, "tty": tty}); r.Output != text {
			t.Errorf("tty %t: got %q", tty, r.Output)
		}
	}
}

func TestOutputPastTheCapCanBeFetched(t *testing.T) {
	t.Parallel()
	c := connect(t)
	const script = "seq -f 'é%g' 300000"
	want, err := exec.Command("sh", "-c", script).Output()
	testbed.Check(t, err)
	r := c.call("run", arguments{"command": script})
	var got strings.Builder
	for part := (reply{TotalBytes: 1}); part.NextOffset < part.TotalBytes; got.WriteString(part.Output) {
		part = c.call("read_output", arguments{"id": r.OutputID, "offset": part.NextOffset, "max_output_bytes": 333333})
	}
	if got.String() != string(want) || !r.noted("were left out") {
		t.Errorf("got %d of %d bytes, after the notes %q", got.Len(), len(want), r.Notes)
	}
	c.refused("offset is", "read_output", arguments{"id": r.OutputID, "offset": len(want) + 1})

	flood := c.call("run", arguments{"command": "yes | head -c 10000000"})
	if part := c.call("read_output", arguments{"id": flood.OutputID, "offset": 2 << 20}); !part.noted("This begins at offset") || part.NextOffset < 5<<20 {
		t.Errorf("got %d bytes up to %d, and the notes %q", len(part.Output), part.NextOffset, part.Notes)
	}
	for range 8 {
		c.run("yes | head -c 5000000")
	}
	c.refused("no output is kept", "read_output", arguments{"id": r.OutputID})
}

func TestCrashInTheBackgroundIsTold(t *testing.T) {
	t.Parallel()
	for _, tty := range []bool{false, true} {
		c := connect(t)
		r := c.call("run", arguments{"command": "mkfifo /tmp/go; (trap '' HUP; read _ </tmp/go; echo 'out of luck' >&2; exit 7) &", "tty": tty})
		next := c.call("run", arguments{"command": "echo >/tmp/go"})
		testbed.Await(t, "the news of the crash", func() bool {
			if !next.noted("from " + r.OutputID) {
				next = c.call("run", arguments{"command": "true"})
			}
			return next.noted("from " + r.OutputID)
		})
		if !regexp.MustCompile(`background process bash .* has (exited with code 7|ended)\.`).MatchString(next.text) || (!tty && !next.noted("out of luck")) {
			t.Errorf("tty %t: got %q", tty, next.text)
		}
		testbed.Await(t, "its output", func() bool { return c.call("read_output", arguments{"id": r.OutputID}).Output == "out of luck\n" })
		if again := c.call("list", nil); len(again.Notes) > 0 {
			t.Errorf("it is told twice: %q", again.Notes)
		}
	}
}

func TestSandboxsNewsIsNotHeldBack(t *testing.T) {
	t.Parallel()
	testbed.NeedPrograms(t, "curl")
	c := connect(t, "--allow-host", "localhost:1")
	once := func(r reply, want string) {
		t.Helper()
		if strings.Count(r.text, want) != 1 {
			t.Errorf("want %q once in %q", want, r.text)
		}
	}
	once(c.call("run", arguments{"command": "curl -s own.example.com"}), "connect to own.example.com")
	running := c.call("run", arguments{"command": "curl -s running.example.com; read _", "keep_input_open": true, "wait_s": patient()})
	once(running, "The sandbox refused")
	once(running, "connect to running.example.com")
	c.call("stop", arguments{"id": running.ID})

	c.run("mkfifo go; (read _ <go; curl -s later.example.com; echo true >.envrc; touch done; sleep 100) &")
	testbed.Check(t, os.WriteFile(c.Path("go"), []byte("\n"), 0))
	testbed.Await(t, "the background process", func() bool { return c.Has("done") })
	next := c.call("list", nil)
	once(next, "connect to later.example.com")
	once(next, `.envrc" was written during the run, and has been set aside`)
	if again := c.call("run", arguments{"command": "true"}); len(again.Notes) > 1 {
		t.Errorf("it is told twice: %q", again.Notes)
	}
}

func TestLimitEndsOneCommand(t *testing.T) {
	t.Parallel()
	const swell = "dd if=/dev/zero of=/dev/null bs=200M count=1000"
	c := connect(t, "--backend", "subreaper", "--sampled-limits", "--memory", "100M")
	c.run("mkfifo go; sleep 100 &")
	if r := c.call("run", arguments{"command": swell, "wait_s": patient()}); r.Reason != "oom" || !r.noted("ran out of memory") {
		t.Errorf("got %+v", r)
	}
	r := c.call("run", arguments{"command": "(read _ <go; exec " + swell + ") &"})
	testbed.Check(t, os.WriteFile(c.Path("go"), []byte("\n"), 0))
	testbed.Await(t, "the news of the limit", func() bool {
		return c.call("list", nil).noted(r.OutputID + " left in the background reached the sandbox's limit on memory")
	})
	if listed := c.call("list", nil); !strings.Contains(listed.text, "sleep") {
		t.Errorf("the bystander is gone: %s", listed.text)
	}
}

func TestFiles(t *testing.T) {
	t.Parallel()
	c := connect(t)
	const name = "new dir/-a 'file'"
	c.call("write_file", arguments{"path": name, "content": "one\r\ntwo\r\nthree"})
	c.run(`chmod 750 new*/*; ln -s new*/* link`)
	c.call("write_file", arguments{"path": "link", "content": "2", "start_line": 2, "line_count": 1})
	c.call("write_file", arguments{"path": name, "content": "four\r\n", "start_line": 4, "line_count": 0})
	if got, rest := c.run("cat new*/*"), c.run("stat -c %a new*/*; ls -A new*"); got != "one\r\n2\r\nthree\r\nfour\r\n" || rest != "750\n-a 'file'\n" {
		t.Errorf("the file has %q, with %q", got, rest)
	}
	if r := c.call("read_file", arguments{"path": name, "start_line": 2, "line_count": 2}); r.Content != "2\r\nthree\r\n" || r.NextLine != 4 {
		t.Errorf("got %+v", r)
	}
	if r := c.call("read_file", arguments{"path": "link", "max_output_bytes": 9}); r.Content != "one\r\n2\r\n" || !r.noted("goes on at start_line 3") {
		t.Errorf("got %+v", r)
	}
	c.run(`printf 'a\0b' >binary; printf 'caf\351' >latin; yes | head -c 17000000 >large; mkfifo fifo; : >empty`)
	if r := c.call("read_file", arguments{"path": "empty"}); r.Content != "" {
		t.Errorf("got %+v", r)
	}
	for path, want := range map[string]string{
		"binary": "is binary", "latin": "not UTF-8", "large": "too large", "fifo": "not a regular file", ".": "names a directory", "absent/": "names a directory",
		"absent": "No such file", "": "path is empty",
	} {
		c.refused(want, "read_file", arguments{"path": path})
		c.refused(want, "write_file", arguments{"path": path, "content": "", "start_line": 1, "line_count": 1})
	}
	c.refused("names a directory", "read_file", arguments{"path": "~"})
	_, _ = c.try(testbed.Context(t), "write_file", arguments{"path": "~/note", "content": ""}) // the sandbox decides whether it may
	if c.Has("~") {
		t.Error("~ was not taken for the home directory")
	}
	c.refused("the file has lines 1 to 4", "read_file", arguments{"path": name, "start_line": 9})
	c.refused("the file has 4", "write_file", arguments{"path": name, "content": "", "start_line": 4, "line_count": 2})
	c.refused("go together", "write_file", arguments{"path": name, "content": "", "start_line": 1})
	c.refused("line 1 is too large", "read_file", arguments{"path": name, "max_output_bytes": 2})
}

func TestFilesMeetTheSandboxsRules(t *testing.T) {
	t.Parallel()
	o, outside := testbed.Observe(t), testbed.Dir(t)
	for _, path := range []string{outside + "/secret", o.Path("hidden")} {
		testbed.Check(t, os.WriteFile(path, []byte("made up"), 0o644))
	}
	testbed.Check(t, os.Symlink(outside+"/secret", o.Path("link")))
	c := connectTo(t, o, serverIn(t, o.Dir, "--overlay", "files", "--hide", "hidden"))
	for _, path := range []string{outside + "/secret", "link", "hidden"} {
		if r, _ := c.try(testbed.Context(t), "read_file", arguments{"path": path}); strings.Contains(r.text, "made up") {
			t.Errorf("%s was read", path)
		}
		_, _ = c.try(testbed.Context(t), "write_file", arguments{"path": path, "content": "changed"}) // which may succeed in the sandbox's own /tmp
	}
	c.refused("cannot write .git/hooks/pre-commit", "write_file", arguments{"path": ".git/hooks/pre-commit", "content": "x"})
	c.call("write_file", arguments{"path": "made", "content": "inside"})
	if c.run("cat made") != "inside" || c.Has("made") || testbed.Read(t, outside+"/secret")+testbed.Read(t, o.Path("hidden")) != "made upmade up" {
		t.Error("a write has left the overlay")
	}
}

func TestRefusedHostIsPutToThePerson(t *testing.T) {
	t.Parallel()
	var ports []string
	for range 2 {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
		defer server.Close()
		ports = append(ports, server.URL[strings.LastIndex(server.URL, ":")+1:])
	}
	o, asked := testbed.Observe(t), make(chan string, 10)
	c := connectTo(t, o, serverIn(t, o.Dir), func(options *mcp.ClientOptions) {
		options.ElicitationHandler = func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			asked <- r.Params.Message
			if !strings.Contains(r.Params.Message, ports[0]) {
				return &mcp.ElicitResult{Action: "accept", Content: map[string]any{}}, nil // with no box ticked
			}
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"localhost:" + ports[0]: true}}, nil
		}
	})
	for i, want := range []string{"has now allowed localhost:", "did not allow localhost:"} {
		get := arguments{"command": "echo run >>runs; curl -s 127.0.0.1:" + ports[i]}
		if r := c.call("run", get); !r.noted(want+ports[i]) || *r.ExitCode == 0 {
			t.Errorf("got %+v", r)
		}
		if r := c.call("run", get); r.Reason != "exit" || (r.Output == "hello") != (i == 0) {
			t.Errorf("then got %+v", r)
		}
	}
	if runs := c.run("wc -l <runs"); len(asked) != 2 || runs != "4\n" {
		t.Errorf("there were %d questions, and %q runs", len(asked), runs)
	}
}

// The strictest of the model APIs want one type for each property, no object without
// properties, no array without items, no references or alternatives, and short, plain names.
func TestSchemasArePlain(t *testing.T) {
	t.Parallel()
	type schema struct {
		Type                 string
		Description          string
		Properties           map[string]*schema
		Items                *schema
		Required             []string
		AdditionalProperties bool
	}
	var check func(where string, s *schema)
	check = func(where string, s *schema) {
		if s.Type == "" || (s.Type == "object") != (len(s.Properties) > 0) || (s.Type == "array") != (s.Items != nil) {
			t.Errorf("%s is %+v", where, s)
		} else if s.Items != nil {
			check(where+"[]", s.Items)
		}
		for name, property := range s.Properties {
			check(where+"."+name, property)
		}
	}
	listed, err := connect(t).ListTools(testbed.Context(t), nil)
	testbed.Check(t, err)
	if len(listed.Tools) != 7 {
		t.Errorf("there are %d tools", len(listed.Tools))
	}
	for _, tool := range listed.Tools {
		if !regexp.MustCompile(`^[a-z_]{1,64}$`).MatchString(tool.Name) || len(tool.Description) > 1024 {
			t.Errorf("the name or description of %s will not do", tool.Name)
		}
		text, _ := json.Marshal([]any{tool.InputSchema, tool.OutputSchema})
		decoder := json.NewDecoder(strings.NewReader(string(text)))
		decoder.DisallowUnknownFields()
		var both [2]*schema
		testbed.Check(t, decoder.Decode(&both))
		check(tool.Name, both[0])
		check(tool.Name+"'s result", both[1])
	}
}
