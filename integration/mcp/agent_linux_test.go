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

func TestTheManualsSettings(t *testing.T) {
	t.Parallel()
	blocks := regexp.MustCompile("(?s)```json\n(.*?)```").FindAllStringSubmatch(testbed.Read(t, "../../docs/agents.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("it has none")
	}
	for _, block := range blocks {
		o := testbed.Observe(t)
		var settings struct {
			MCPServers map[string]struct {
				Command string
				Args    []string
			}
		}
		text := strings.ReplaceAll(block[1], "/path/to/repository", o.Dir)
		testbed.Check(t, json.Unmarshal([]byte(strings.ReplaceAll(text, `"contain"`, strconv.Quote(testbed.Contain(t)))), &settings))
		server := exec.Command(settings.MCPServers["shell"].Command, settings.MCPServers["shell"].Args...)
		if server.Dir, server.Env, server.Stderr = o.Dir, serverIn(t, o.Dir).Env, os.Stderr; text != block[1] {
			server.Dir = "/"
		}
		connectTo(t, o, server).run("touch made")
		if !o.Has("made") {
			t.Errorf("%s does not work in the repository", block[1])
		}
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
