package stack_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/pelletier/go-toml/v2"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/stack"
)

const example = "../../examples/stack/"

// TestGuide runs the example that the guide begins with, in two checkouts at once.
func TestGuide(t *testing.T) {
	t.Parallel()
	file := testbed.Read(t, example+"contain.toml")
	if !strings.Contains(testbed.Read(t, "../../docs/stacks.md"), "```toml\n"+file+"\n```") {
		t.Error("the guide does not have the example's contain.toml")
	}
	testbed.NeedSandbox(t)
	testbed.NeedPrograms(t, "redis-server", "python3")
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(servers) == 0 {
		testbed.Skip(t, "needs PostgreSQL")
	}
	own := testbed.FreePort(t, "127.0.0.1")
	file = strings.Replace(file, "publish = [3000]", `publish = ["`+own+`:3000"]`, 1)
	web := testbed.Read(t, example+"web.py")
	a := newProject(t, file)
	a.as = testbed.Unprivileged // PostgreSQL refuses root
	a.env = append(a.env, "PATH="+filepath.Dir(servers[0])+":/usr/bin:/bin", "HOME=/nonexistent", "LC_ALL=C")
	top, _, _ := strings.Cut(file, "[tasks")
	b, c := a.checkout(file), a.checkout(top+"[services.idle]\ncommand = 'sleep 100'")
	up := func(p *project) string {
		p.write("web.py", web)
		return regexp.MustCompile(`port 3000 is at (http://localhost:\d+)`).FindStringSubmatch(p.must("up --detach", "port 3000 is at"))[1]
	}
	get := func(address string) string {
		response, err := http.Get(strings.Replace(address, "localhost", "127.0.0.1", 1))
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}
	first, second := up(a), up(b)
	if first != "http://localhost:"+own || second == first {
		t.Fatalf("the addresses are %s and %s; want the first at port %s", first, second, own)
	}
	wantAll(t, get(first)+get(first), "visit 2, and 2 since")
	wantAll(t, get(second), "visit 1, and 1 since")
	b.must("ps", second)
	if _, out := a.finish(a.command("exec", "web", "--", "psql", "-Atc", "select count(*) from visits")); out != "2" {
		t.Errorf("psql says %q, want 2", out)
	}
	b.write("web.py", strings.Replace(web, `f"visit`, `f"edited`, 1))
	testbed.Await(t, "the edit to be served", func() bool { return strings.HasPrefix(get(second), "edited") })
	wantAll(t, get(first), "visit 3")

	b.must("down")
	b.must("logs -n 1 db", "database system is shut down")
	if third := up(c); third == first || third == second {
		t.Errorf("a third checkout has taken %s", third)
	}
	joined := a.foreground()
	a.awaitPrinted("all is up")
	testbed.Check(t, joined.Process.Kill())
	_ = joined.Wait()
	s, err := stack.Find(a.Dir)
	testbed.Check(t, err)
	a.finish(a.command("wait", s.Name))
	a.must("logs -n 1 db", "database system is shut down")
	if again := up(b); again != second {
		t.Errorf("the address was %s, and now is %s", second, again)
	}
	wantAll(t, get(second), "and 1 since the cache")
	b.must("down")
}

func TestSchema(t *testing.T) {
	t.Parallel()
	if testbed.Read(t, "../../docs/contain.schema.json") != strings.TrimSpace(string(stack.Schema())) {
		t.Error("the settings have changed; run: go run ./cmd/contain up --schema >docs/contain.schema.json")
	}
	var schema jsonschema.Schema
	testbed.Check(t, json.Unmarshal(stack.Schema(), &schema))
	resolved, err := schema.Resolve(nil)
	testbed.Check(t, err)
	file := testbed.Read(t, example+"contain.toml")
	for extra, valid := range map[string]bool{"": true, "\nmemory = '1G'": true, "\nmemroy = '1G'": false, "\npty = 'yes'": false, "\n[tasks.x]": false} {
		var keys map[string]any
		testbed.Check(t, toml.Unmarshal([]byte(file+extra), &keys))
		if err := resolved.Validate(keys); (err == nil) != valid {
			t.Errorf("with %q: %v", extra, err)
		}
	}
}

// TestUnit runs a private stack under the system's manager as root, and otherwise a plain one under the user's.
func TestUnit(t *testing.T) {
	testbed.NeedVM(t, "it installs a unit")
	top, unit, manager, dir := "private = true\n", "unit --system", "--system", "/run/systemd/system"
	if os.Getuid() != 0 {
		top, unit, manager, dir = "", "unit", "--user", os.Getenv("XDG_RUNTIME_DIR")+"/systemd/user"
	}
	p := newProject(t, top+strings.Replace(ordered, "say serving", "await go say serving", 1))
	systemctl := func(args ...string) string {
		_, out := p.finish(exec.Command("systemctl", append(args, manager, "shop.service")...))
		return out
	}
	testbed.Check(t, os.MkdirAll(dir, 0o755))
	testbed.Check(t, os.WriteFile(dir+"/shop.service", []byte(p.must(unit)), 0o644))
	t.Cleanup(func() {
		systemctl("stop")
		os.Remove(dir + "/shop.service")
	})
	if out := systemctl("start", "--no-block"); out != "" {
		t.Fatal(out)
	}
	p.Await("db")
	p.Await("web")
	if state := systemctl("is-active"); state != "activating" {
		t.Errorf("before all is ready the unit is %s", state)
	}
	p.Tell("go")
	testbed.Await(t, "the unit to be active", func() bool { return systemctl("is-active") == "active" })
	p.must("ps web", "running")
	systemctl("stop")
	p.AssertGone()
	p.wantOrder("db migrate web web-stopped db-stopped")
	if result := systemctl("show", "--value", "--property=Result"); result != "success" {
		t.Errorf("the unit's result is %s", result)
	}
}
