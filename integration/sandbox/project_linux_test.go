package sandbox_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

// A project is a made-up home directory, with a workspace in it.
type project struct {
	caller
	t         *testing.T
	home, dir string
	env       []string
}

// newProject makes one, and runs the script in its workspace, unconfined.
func newProject(t *testing.T, c caller, script string) *project {
	needSandbox(t)
	p := &project{caller: c, t: t, home: testbed.Dir(t) + "/home"}
	p.dir, p.env = p.home+"/work", []string{"HOME=" + p.home, "CONTAIN_STATE_DIR=" + p.home + "/state", "PATH=/usr/local/bin:/usr/bin:/bin"}
	testbed.Check(t, os.MkdirAll(p.dir, 0o755))
	writeFile(t, p.home+"/.gitconfig", "[user]\nname = Test User\nemail = test@example.com\n[http]\nextraHeader = made-up-token\n")
	c.own(t, p.home)
	p.bare(script)
	return p
}

func needProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		testbed.SkipFor(t, testbed.Native, "needs "+name)
	}
	return path
}

func (p *project) in(cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = append(slices.Clone(p.env), "CONTAIN="+testbed.Contain(p.t))
	return cmd
}

// bare runs a script with no sandbox. It must succeed.
func (p *project) bare(script string, texts ...string) string {
	p.t.Helper()
	return expect(p.t, p.in(p.command(p.dir, "sh", "-ec", script)), 0, texts...)
}

// confined runs a script under flags.
func (p *project) confined(flags, script string, status int, texts ...string) string {
	p.t.Helper()
	return expect(p.t, p.in(p.run(p.t, p.dir, append(strings.Fields(flags), "sh", "-ec", script)...)), status, texts...)
}

// contain runs another subcommand.
func (p *project) contain(args string, status int, texts ...string) string {
	p.t.Helper()
	return expect(p.t, p.in(p.command(p.dir, append([]string{testbed.Contain(p.t)}, strings.Fields(args)...)...)), status, texts...)
}

// stops checks that each act fails under flags, and then succeeds bare. They run in order.
func (p *project) stops(flags string, acts ...string) {
	p.t.Helper()
	script := ""
	for _, act := range acts {
		script += "if (" + act + ") >/dev/null 2>&1; then cat <<'END'\nallowed: " + act + "\nEND\nfi\n"
	}
	if output := p.confined(flags, script+"echo tried", 0, "tried"); strings.Contains(output, "allowed: ") {
		p.t.Fatalf("under %s:\n%s", flags, output)
	}
	p.bare("set -x\n(" + strings.Join(acts, ")\n(") + ")")
}
