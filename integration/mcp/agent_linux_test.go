package mcp_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

// offline runs a command with only a loopback of its own.
var offline = []string{"unshare", "--map-root-user", "--net", "sh", "-c", `PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"`, "sh"}

// example returns the first in a language, on the manual's page.
func example(t *testing.T, language string) string {
	return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(testbed.Read(t, "../../docs/agents.md"))[1]
}

// configured returns the server that a client with these settings would start in dir.
func configured(t *testing.T, settings, dir string, env []string) *exec.Cmd {
	var parsed struct {
		MCPServers map[string]struct {
			Command string
			Args    []string
		}
	}
	testbed.Check(t, json.Unmarshal([]byte(strings.ReplaceAll(settings, `"contain"`, strconv.Quote(testbed.Contain(t)))), &parsed))
	server := exec.Command(parsed.MCPServers["shell"].Command, parsed.MCPServers["shell"].Args...)
	server.Dir, server.Env, server.Stderr = dir, env, os.Stderr
	return server
}

// The test's client stands in for the line that starts Claude Code. integration/network runs that too.
func TestTheGuide(t *testing.T) {
	t.Parallel()
	o := testbed.Observe(t)
	env := serverIn(t, o.Dir).Env
	env = append(env, "PATH="+filepath.Dir(testbed.Contain(t))+":"+os.Getenv("PATH"))
	shell := func(script string) string {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir, cmd.Env, cmd.Stderr = o.Dir, env, os.Stderr
		out, err := cmd.Output()
		testbed.Check(t, err)
		return string(out)
	}
	parts := regexp.MustCompile(`(?m)^claude .*`).Split(example(t, "sh"), 2)
	shell(parts[0])
	c := connectTo(t, o, configured(t, testbed.Read(t, o.Path(".mcp.json")), o.Dir, env))
	c.run("echo mended >made; git add made; git commit -qm mend; sleep 100 &")
	if o.Has("made") {
		t.Error("the change has arrived before its review")
	}
	testbed.Check(t, c.server.Process.Kill()) // as some clients do, so the review meets a sandbox that is ending
	if got := shell(parts[1] + "cat made; git log --format=%s"); !strings.Contains(got, "\n+mended\n") || !strings.HasSuffix(got, "\nmended\nmend\n") {
		t.Errorf("got %q", got)
	}
}

func TestServerStartedElsewhere(t *testing.T) {
	t.Parallel()
	o := testbed.Observe(t)
	connectTo(t, o, configured(t, strings.ReplaceAll(example(t, "json"), "/path/to/repository", o.Dir), "/", serverIn(t, o.Dir).Env)).run("touch made")
	if !o.Has("made") {
		t.Error("it does not work in the repository")
	}
}

func TestAnAgentsWholeTask(t *testing.T) {
	t.Parallel()
	modules := os.Getenv("CONTAIN_TEST_MODULES")
	if modules == "" {
		testbed.Skip(t, `needs CONTAIN_TEST_MODULES=DIR, after "npm install --prefix DIR @modelcontextprotocol/sdk"`)
	}
	if out, err := exec.Command(offline[0], slices.Concat(offline[1:], []string{"which", "node", "npm"})...).CombinedOutput(); err != nil {
		testbed.Skip(t, "needs node, npm, ip and a network namespace: "+string(out))
	}
	script, err := filepath.Abs("testdata/agent.mjs")
	testbed.Check(t, err)
	tarball := filepath.Join(testbed.Dir(t), "greeting.tgz")
	testbed.Check(t, exec.Command("tar", "-czf", tarball, "-C", "testdata", "greeting").Run())

	o := testbed.Observe(t)
	server := serverIn(t, o.Dir, "--allow-host", "localhost:4873")
	agent := exec.Command(offline[0], slices.Concat(offline[1:], []string{"node", script, modules, tarball}, server.Args)...)
	agent.Dir, agent.Env, agent.Stderr = server.Dir, server.Env, os.Stderr
	leave, err := agent.StdinPipe()
	testbed.Check(t, err)
	steps, err := agent.StdoutPipe()
	testbed.Check(t, err)
	testbed.Start(t, agent)
	for lines, last := bufio.NewScanner(steps), "starting"; last != "committed"; last = lines.Text() {
		testbed.Within(t, "the agent's step after "+last, func() error { lines.Scan(); return nil })
		if lines.Text() == "" {
			t.Fatalf("the agent failed after %q", last)
		}
	}

	servers := 0
	for p := range procfs.Descendants(agent.Process.Pid) {
		if p.Name == "dev-server" {
			servers++
		}
		if p.Name == "dev-server" || p.Name == "contain-mcp" || p.Parent == procfs.Children(agent.Process.Pid)[0] { // the last is the job's supervisor
			o.Watch(p.Name, p.PID)
		}
	}
	if servers != 1 {
		t.Fatalf("%d dev servers are running", servers)
	}
	leave.Close()
	testbed.Check(t, testbed.Within(t, "the agent to disconnect", agent.Wait))
	o.AwaitGone()
	if log, err := exec.Command("git", "-C", o.Dir, "log", "--format=%s", "--name-only").Output(); string(log) != "Serve a greeting\n\npackage.json\nserver.js\n" {
		t.Errorf("the history is %q: %v", log, err)
	}
}
