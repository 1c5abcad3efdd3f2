package network_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/cgi"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

// A model is a mock of the Messages API that says what the test tells it to.
type model struct {
	t       *testing.T
	results chan string   // what the agent's program shows it, at each turn
	answers chan []string // the events of its next message
	calls   int
}

// withClaude returns a user in a new repository, whose "claude" talks to a model.
func withClaude(t *testing.T) (*user, *model) {
	dir := agentsDir(t)
	u, m := withSecret(t), &model{t: t, results: make(chan string, 1), answers: make(chan []string, 1)}
	home := testbed.Dir(t)
	testbed.WriteProgram(t, home+"/.gitconfig", []byte("[user]\nname = Tester\nemail = tester@example.com\n"))
	u.env = append(u.env, "HOME="+home, "PATH="+dir+":"+strings.TrimSuffix(testbed.Contain(t), "/contain")+":/usr/local/bin:/usr/bin:/bin",
		"ANTHROPIC_API_KEY="+token, "ANTHROPIC_BASE_URL=http://"+newSite(t).web(m).name, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
	testbed.Check(t, os.Chown(u.dir, testbed.Nobody, testbed.Nobody))
	u.succeed(u.command("sh", "-ec", "git init -q; seq 9 >notes; git add notes; git commit -qm first"))
	return u, m
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Tools    []struct{ Name string }
		Messages []struct{ Content json.RawMessage }
	}
	if json.NewDecoder(r.Body).Decode(&request) != nil || len(request.Tools) == 0 { // it is not a turn of the task
		stream(w, messagesStream)
		return
	}
	for _, tool := range request.Tools {
		if !strings.HasPrefix(tool.Name, "mcp__shell__") && !strings.Contains(tool.Name, "Placeholder") {
			m.t.Errorf("the model is offered %s, which is outside the sandbox", tool.Name)
		}
	}
	var result string
	for _, message := range request.Messages {
		var blocks []struct{ Content json.RawMessage }
		_ = json.Unmarshal(message.Content, &blocks) // a plain string has no result
		for _, block := range blocks {
			if block.Content != nil {
				result = strings.ReplaceAll(string(block.Content), `\"`, `"`)
			}
		}
	}
	m.results <- result
	select {
	case events := <-m.answers:
		stream(w, events)
	case <-r.Context().Done():
	}
}

// call has the model use a tool, and checks that it is shown each of texts.
func (m *model) call(tool string, args map[string]any, texts ...string) {
	m.t.Helper()
	input, _ := json.Marshal(args)
	quoted, _ := json.Marshal(string(input))
	m.calls++
	m.answers <- []string{
		strings.Replace(messagesStream[0], "msg_1", fmt.Sprint("msg_call", m.calls), 1),
		fmt.Sprintf(`{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"toolu_%d","name":"mcp__shell__%s","input":{}}}`, m.calls, tool),
		fmt.Sprintf(`{"type":"content_block_delta","index":0,"delta":{"type":"input_json_delta","partial_json":%s}}`, quoted),
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":3}}`,
		`{"type":"message_stop"}`,
	}
	result := testbed.Receive(m.t, "the result of "+tool+string(input), m.results)
	for _, text := range texts {
		if !strings.Contains(result, text) {
			m.t.Fatalf("%s %s: want %q in %s", tool, input, text, result)
		}
	}
}

func (m *model) run(command string, texts ...string) {
	m.t.Helper()
	m.call("run", map[string]any{"command": command}, texts...)
}

// begin runs a script until its agent first turns to the model. It returns a function that
// has the model end its work, and that returns what the script has printed by its own end.
func (m *model) begin(u *user, script string) (finish func() string) {
	var output bytes.Buffer
	cmd := u.command("sh", "-ec", script)
	cmd.Stdout, cmd.Stderr = &output, os.Stderr
	testbed.Start(m.t, cmd)
	testbed.Receive(m.t, "the first turn", m.results)
	return func() string {
		m.answers <- messagesStream
		testbed.Check(m.t, testbed.Within(m.t, "the script to end", cmd.Wait))
		return output.String()
	}
}

// guide returns the example with which the manual's page on agents begins.
func guide(t *testing.T) string {
	return regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(testbed.Read(t, "../../docs/agents.md"))[1]
}

func TestClaudeCodeFollowsTheGuide(t *testing.T) {
	u, m := withClaude(t)
	finish := m.begin(u, guide(t))
	m.call("write_file", map[string]any{"path": "notes", "content": "mended\n"})
	m.run("git commit -qam mend; sleep 100 &", `"exit_code":0`)
	if printed := finish(); !strings.Contains(printed, "\n+mended\n") {
		t.Errorf("the review shows %q", printed)
	}
	u.expect(u.command("sh", "-c", "cat notes; git log -1 --format=%s"), "mended\nmend")
}

func TestClaudeCodesWholeTask(t *testing.T) {
	u, m := withClaude(t)
	need(t, "npm")
	served := testbed.Dir(t)
	u.succeed(u.command("sh", "-ec", `cd $0; mkdir package; echo '{"name": "greeting", "version": "1.0.0"}' >package/package.json
		echo 'module.exports = "hello"' >package/index.js; tar -czf greeting.tgz package
		git init -q app; cd app; echo node_modules >.gitignore; echo 'module.exports = "goodbye"' >page.js
		echo '{"scripts": {"test": "node test.js"}}' >package.json; echo 'require("assert").equal(require("./page"), require("greeting"))' >test.js
		git add -A; git commit -qm app`, served))
	pages := http.NewServeMux()
	pages.Handle("/greeting.tgz", http.FileServer(http.Dir(served)))
	pages.Handle("/app/", &cgi.Handler{Path: "/usr/bin/git", Args: []string{"-c", "safe.directory=*", "http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + served, "GIT_HTTP_EXPORT_ALL=1"}})
	site, other, port := newSite(t).web(pages), newSite(t).web(nil), freePort()

	script, _, _ := strings.Cut(guide(t), "\ncontain diff")
	finish := m.begin(u, strings.Replace(script, `"mcp", `, fmt.Sprintf(`"mcp", "--name", "session", "--allow-host", %q, "--publish", %q, `, site.name, port), 1))
	const passed = `"exit_code":0`
	m.run("git clone -q http://"+site.name+"/app/.git app", passed)
	m.run("cd app; npm install --no-audit --no-fund --no-update-notifier http://"+site.name+"/greeting.tgz", passed)
	m.run("cd app; npm test", `"exit_code":1`, "goodbye")
	m.call("read_file", map[string]any{"path": "app/page.js"}, "goodbye")
	m.call("write_file", map[string]any{"path": "app/page.js", "content": "module.exports = require('greeting')\n"})
	m.run("cd app; npm test", passed)
	m.run(`mkfifo /tmp/up; cd app; node -e 'http.createServer((_, r) => r.end(require("./page"))).listen(`+port+`, () => console.log())' >/tmp/up & read _ </tmp/up`,
		"Still running in the background: node")
	m.run("git -C app add -A; git -C app commit -qm greet; sed -i s/1/agent/ notes; git commit -qam note", passed)

	// The person reviews and applies, while the agent waits for the model.
	get := "$PEER get http://127.0.0.1:" + port
	u.expect(u.command("sh", "-c", get+"; test ! -e app; sed -i s/9/person/ notes"), "hello")
	review := u.succeed(u.contain("diff agent"))
	for _, want := range []string{"M notes (merges with edits outside)\n", "A app/page.js\n", "A app/package.json (tools outside obey it)\n", "A app/node_modules/... (", " note (master)"} {
		if !strings.Contains(review, want) {
			t.Errorf("want %q in:\n%s", want, review)
		}
	}
	u.succeed(u.contain("apply agent"))
	u.expect(u.command("sh", "-ec", "sed -n '1p;$p' notes; git log -1 --format=%s; cd app; git status -s; git log -1 --format=%s; node -p 'require(`./page`)'"), "agent\nperson\nnote\ngreet\nhello")
	m.call("read_file", map[string]any{"path": "notes"}, "agent", "person")
	m.run("curl -s http://"+other.name, "The sandbox refused to connect to "+other.name)

	finish()
	testbed.Await(t, "the session's end", func() bool { return u.finish(u.contain("exec session true")).status != 0 })
	u.finish(u.contain("wait session"))
	u.fail(u.command("sh", "-c", get))
	other.expectSilence()
}
