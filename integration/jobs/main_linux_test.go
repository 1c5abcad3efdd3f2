package jobs

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// A user has a state directory and a working directory, which is the observer's.
type user struct {
	*testbed.Observer
	t     testing.TB
	state string
	env   []string
}

func newUser(t testing.TB) *user {
	u := &user{Observer: testbed.Observe(t), t: t, state: filepath.Join(testbed.Dir(t), "state")}
	u.env = append(os.Environ(), "CONTAIN_STATE_DIR="+u.state,
		"PATH="+filepath.Dir(testbed.Contain(t))+":"+filepath.Dir(testbed.Fixture(t))+":"+os.Getenv("PATH"))
	t.Cleanup(func() { _ = u.command("stop", "--all", "--kill").Run() })
	return u
}

func (u *user) command(args ...string) *exec.Cmd {
	cmd := exec.Command(testbed.Contain(u.t), args...)
	cmd.Dir, cmd.Env = u.Dir, u.env
	return cmd
}

// shell returns a bash script that finds contain and the fixture on its PATH.
func (u *user) shell(script string) *exec.Cmd {
	cmd := exec.Command("bash", "-c", script)
	cmd.Dir, cmd.Env = u.Dir, u.env
	return cmd
}

// A result is how a command ended.
type result struct {
	status      int
	out, errOut string
}

func (u *user) finish(cmd *exec.Cmd) result {
	u.t.Helper()
	var out, errOut bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errOut
	testbed.Start(u.t, cmd)
	_ = testbed.Within(u.t, strings.Join(cmd.Args, " "), cmd.Wait)
	return result{testbed.Status(cmd.ProcessState), strings.TrimSpace(out.String()), strings.TrimSpace(errOut.String())}
}

// contain runs the command with arguments that have no spaces, and then the rest.
func (u *user) contain(line string, rest ...string) result {
	u.t.Helper()
	return u.finish(u.command(append(strings.Fields(line), rest...)...))
}

func (u *user) must(line string, rest ...string) string {
	u.t.Helper()
	r := u.contain(line, rest...)
	if r.status != 0 {
		u.t.Fatalf("contain %s %q: %+v", line, rest, r)
	}
	return r.out
}

// refused checks that contain fails with one line that has text.
func (u *user) refused(text, line string) {
	u.t.Helper()
	if r := u.contain(line); r.status != 125 || !strings.Contains(r.errOut, text) || strings.Contains(r.errOut, "\n") {
		u.t.Errorf("contain %s: got %+v, want status 125 and a line with %q", line, r, text)
	}
}

// sandbox returns the flags of one that can run contain and the fixture.
func sandbox(t testing.TB) string {
	return " --sandbox --read " + filepath.Dir(testbed.Fixture(t)) + " "
}

// inEach runs test with the flags of each kind of job.
func inEach(t *testing.T, test func(t *testing.T, u *user, flags string)) {
	t.Parallel()
	for name, flags := range map[string]string{"plain": " ", "subreaper": " --backend subreaper ", "sandbox": sandbox(t), "namespace": " --pid-namespace "} {
		t.Run(name, func(t *testing.T) { test(t, newUser(t), flags) })
	}
}
