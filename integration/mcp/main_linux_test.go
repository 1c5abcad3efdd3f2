// Package mcp_test drives "contain mcp" with real clients.
package mcp_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/contain/contain/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// A client is connected to a server in a repository of its own.
type client struct {
	*mcp.ClientSession
	*testbed.Observer // whose directory is the repository
	t                 testing.TB
	server            *exec.Cmd
	progress          chan string
}

// serverIn returns the command for a server in dir, which it makes a repository.
func serverIn(t testing.TB, dir string, flags ...string) *exec.Cmd {
	t.Helper()
	testbed.Binary(t, "cmd/contain-mcp")
	home := testbed.Dir(t)
	testbed.Check(t, os.WriteFile(home+"/.gitconfig", []byte("[user]\nname = Tester\nemail = tester@example.com\n"), 0o644))
	testbed.Check(t, exec.Command("git", "init", "-q", dir).Run())
	cmd := exec.Command(testbed.Contain(t), append([]string{"mcp", "--grace", "200ms", "--read", filepath.Dir(testbed.Fixture(t))}, flags...)...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	cmd.Env = append(os.Environ(), "HOME="+home, "XDG_CACHE_HOME=", "XDG_CONFIG_HOME=")
	trial := exec.Command(cmd.Path, "run", "--profile", "dev", "--", "true")
	trial.Dir, trial.Env = cmd.Dir, cmd.Env
	if out, err := trial.CombinedOutput(); err != nil {
		testbed.Skip(t, "needs a sandbox: "+string(out))
	}
	return cmd
}

func connect(t testing.TB, flags ...string) *client {
	t.Helper()
	o := testbed.Observe(t)
	return connectTo(t, o, serverIn(t, o.Dir, flags...))
}

func connectTo(t testing.TB, o *testbed.Observer, server *exec.Cmd, adjust ...func(*mcp.ClientOptions)) *client {
	t.Helper()
	c := &client{Observer: o, t: t, server: server, progress: make(chan string, 100)}
	options := &mcp.ClientOptions{ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
		c.progress <- r.Params.Message
	}}
	for _, f := range adjust {
		f(options)
	}
	transport := &mcp.CommandTransport{Command: c.server, TerminateDuration: testbed.Patience()}
	var err error
	c.ClientSession, err = mcp.NewClient(&mcp.Implementation{Name: "test"}, options).Connect(testbed.Context(t), transport, nil)
	testbed.Check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

type arguments = map[string]any

// A reply is any tool's result.
type reply struct {
	Output, Reason, ID string
	Content            string
	Notes              []string
	OutputID           string `json:"output_id"`
	NextOffset         int64  `json:"next_offset"`
	TotalBytes         int64  `json:"total_bytes"`
	NextLine           int    `json:"next_line"`
	Waiting            bool   `json:"waiting_for_input"`
	DroppedBytes       int64  `json:"dropped_bytes"`
	ExitCode           *int   `json:"exit_code"`
	Commands           []struct{ ID string }
	Processes          []struct {
		PID   int
		Name  string
		Ports []int
	}

	text    string
	refused bool
}

func (c *client) try(ctx context.Context, tool string, args arguments) (r reply, err error) {
	result, err := c.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: args, Meta: mcp.Meta{"progressToken": "token"}})
	if err != nil {
		return r, err
	}
	structure, _ := json.Marshal(result.StructuredContent)
	r.text, r.refused = result.Content[0].(*mcp.TextContent).Text, result.IsError
	err = json.Unmarshal(structure, &r)
	for _, note := range r.Notes {
		if !strings.Contains(r.text, note) {
			c.t.Errorf("the note %q is not in the text %q", note, r.text)
		}
	}
	return r, err
}

// call makes a call that must not be a tool error.
func (c *client) call(tool string, args arguments) reply {
	c.t.Helper()
	r, err := c.try(testbed.Context(c.t), tool, args)
	if err != nil || r.refused {
		c.t.Fatalf("%s %v: %v %s", tool, args, err, r.text)
	}
	return r
}

// refused makes a call that must be a tool error which says want.
func (c *client) refused(want, tool string, args arguments) {
	c.t.Helper()
	if r, err := c.try(testbed.Context(c.t), tool, args); err != nil || !r.refused || !strings.Contains(r.text, want) {
		c.t.Errorf("%s %.200v: want an error with %q, got %.200q, %v", tool, args, want, r.text, err)
	}
}

// noted reports whether one of the notes has text in it.
func (r reply) noted(text string) bool { return strings.Contains(strings.Join(r.Notes, "\n"), text) }

// run runs a command that must succeed, and returns its output.
func (c *client) run(command string) string {
	c.t.Helper()
	r := c.call("run", arguments{"command": command})
	if r.ExitCode == nil || *r.ExitCode != 0 {
		c.t.Fatalf("%s: %s", command, r.text)
	}
	return r.Output
}

// pollUntil returns the output up to and including want.
func (c *client) pollUntil(id, want string) (output string) {
	c.t.Helper()
	testbed.Await(c.t, "the output "+want, func() bool {
		output += c.call("poll", arguments{"id": id, "wait_s": 0.02}).Output
		return strings.Contains(output, want)
	})
	return output
}
