package stack_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// A project is a checkout, which is also its observer's directory.
type project struct {
	*testbed.Observer
	t     testing.TB
	state string
	env   []string
	as    func(*exec.Cmd) *exec.Cmd
}

// newProject returns one with that contain.toml.
func newProject(t testing.TB, file string) *project {
	p := &project{t: t, state: filepath.Join(testbed.Dir(t), "state"), as: func(cmd *exec.Cmd) *exec.Cmd { return cmd }}
	p.env = append(os.Environ(), "CONTAIN_STATE_DIR="+p.state, "PORT=",
		"PATH="+filepath.Dir(testbed.Contain(t))+":"+filepath.Dir(testbed.Fixture(t))+":"+os.Getenv("PATH"))
	return p.checkout(file)
}

// checkout returns another project of the same user, in a directory of the same name.
func (p *project) checkout(file string) *project {
	other := new(*p)
	other.Observer = testbed.Observe(p.t)
	other.Dir = filepath.Join(other.Dir, "shop")
	testbed.Check(p.t, os.Mkdir(other.Dir, 0o777))
	testbed.Check(p.t, os.Chmod(other.Dir, 0o777))
	if file != "" {
		other.write("contain.toml", file)
	}
	p.t.Cleanup(func() { _ = other.command("stop", "--all", "--kill").Run() })
	return other
}

func (p *project) write(name, text string) {
	testbed.Check(p.t, os.WriteFile(p.Path(name), []byte(text), 0o644))
}

func (p *project) command(args ...string) *exec.Cmd {
	cmd := exec.Command(testbed.Contain(p.t), args...)
	cmd.Dir, cmd.Env = p.Dir, p.env
	return p.as(cmd)
}

// finish returns a command's status and all that it printed.
func (p *project) finish(cmd *exec.Cmd) (int, string) {
	p.t.Helper()
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	testbed.Start(p.t, cmd)
	_ = testbed.Within(p.t, strings.Join(cmd.Args, " "), cmd.Wait)
	return testbed.Status(cmd.ProcessState), strings.TrimSpace(out.String())
}

// expect runs contain with arguments that have no spaces, and checks its status and what it prints.
func (p *project) expect(status int, line string, texts ...string) string {
	p.t.Helper()
	got, out := p.finish(p.command(strings.Fields(line)...))
	if got != status {
		p.t.Fatalf("contain %s: status %d, want %d:\n%s", line, got, status, out)
	}
	wantAll(p.t, out, texts...)
	return out
}

func (p *project) must(line string, texts ...string) string {
	p.t.Helper()
	return p.expect(0, line, texts...)
}

func wantAll(t testing.TB, out string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(out, text) {
			t.Errorf("want %q in:\n%s", text, out)
		}
	}
}

// live lists the user's workloads that have not ended.
func (p *project) live() []named.Workload {
	var list struct{ Workloads []named.Workload }
	testbed.Check(p.t, json.Unmarshal([]byte(p.must("ps --json")), &list))
	return list.Workloads
}

// foreground starts "contain up", which prints to the file "out".
func (p *project) foreground() *exec.Cmd {
	out, err := os.Create(p.Path("out"))
	testbed.Check(p.t, err)
	defer out.Close()
	cmd := p.command("up")
	cmd.Stdout, cmd.Stderr = out, out
	testbed.Start(p.t, cmd)
	p.t.Cleanup(func() {
		if p.t.Failed() {
			p.t.Log(p.printed())
		}
	})
	return cmd
}

func (p *project) printed() string { return testbed.Read(p.t, p.Path("out")) }

func (p *project) awaitPrinted(text string) {
	p.t.Helper()
	testbed.Await(p.t, "up to print "+text, func() bool { return strings.Contains(p.printed(), text) })
}

// again waits for the next process that publishes itself under a name, which restart brings about.
func (p *project) again(name string, restart func()) *testbed.Process {
	p.t.Helper()
	testbed.Check(p.t, os.Remove(p.Path(name+".pid")))
	restart()
	return p.Await(name)
}

// inBoth runs test with the first line of a plain stack's file, and of a private one's.
func inBoth(t *testing.T, test func(t *testing.T, top string)) {
	t.Parallel()
	t.Run("plain", func(t *testing.T) { test(t, "\n") })
	t.Run("private", func(t *testing.T) {
		testbed.NeedSandbox(t)
		test(t, "private = true\n")
	})
}
