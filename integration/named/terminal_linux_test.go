package named_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/creack/pty"

	"github.com/contain/contain/internal/test/testbed"
)

func (u *user) onTerminal(columns uint16, env string, args ...string) string {
	u.t.Helper()
	cmd := u.command(args...)
	cmd.Env = append(cmd.Env, "TERM=xterm", "NO_COLOR=", env)
	screen, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: columns})
	if err != nil {
		u.t.Fatal(err)
	}
	defer screen.Close()
	var shown []byte
	if err := testbed.Within(u.t, "the screen", func() error { shown, _ = io.ReadAll(screen); return cmd.Wait() }); err != nil {
		u.t.Fatalf("%v: %s", err, shown)
	}
	return strings.ReplaceAll(string(shown), "\r\n", "\n")
}

func TestScreens(t *testing.T) {
	u := newUser(t)
	hostile := u.Path("a\x1b[2J\u009b\nb")
	os.Symlink(testbed.Fixture(t), hostile)
	u.ok("start", "--name", "web", hostile, u.Dir, "detached", "[", "publish", "escapee", "hang", "]", "hang", strings.Repeat("long", 50))
	u.Await("escapee")

	tree := u.ok("tree", "web")
	if lines := strings.Split(tree, "\n"); len(lines) != 4 || strings.Contains(lines[1], "escaped") || !regexp.MustCompile(`└─ .* escaped$`).MatchString(lines[2]) {
		t.Errorf("tree:\n%s", tree)
	}
	for _, line := range []string{"ps", "tree web", "ps --json", "tree --json web"} {
		if shown := u.ok(strings.Fields(line)...); strings.ContainsAny(shown, "\x1b\u009b") || !strings.Contains(shown, "[2J") {
			t.Errorf("%s: %q", line, shown)
		}
	}
	for _, args := range [][]string{{"ps"}, {"tree", "web"}} {
		if shown := u.onTerminal(80, "A=b", args...); !strings.Contains(shown, "\x1b[1m") {
			t.Errorf("%s has no colour: %q", args, shown)
		}
		for line := range strings.SplitSeq(u.onTerminal(44, "NO_COLOR=1", args...), "\n") {
			if utf8.RuneCountInString(line) > 44 || strings.Contains(line, "\x1b") {
				t.Errorf("%s in 44 columns, with NO_COLOR: %q", args, line)
			}
		}
	}
}

func TestCompletion(t *testing.T) {
	u := newUser(t)
	u.ok(u.fixture("start --name web", "hang")...)
	u.ok(u.fixture("start --name worker", "exit 0")...)
	u.ok("wait", "worker")
	home := testbed.Dir(t)
	testbed.Check(t, os.MkdirAll(home+"/contain/overlays/try", 0o700))
	complete := func(t *testing.T, shell *exec.Cmd, line, want string) {
		shell.Env = slices.Concat(os.Environ(), u.env, []string{"HOME=" + home, "XDG_STATE_HOME=" + home, "PATH=" + filepath.Dir(testbed.Contain(t)) + ":" + os.Getenv("PATH")})
		if got, err := shell.CombinedOutput(); err != nil || strings.Join(strings.Fields(string(got)), " ") != want {
			t.Errorf("%q: got %q, %v; want %q", line, got, err, want)
		}
	}
	const script = `eval "$("$1" completion bash)"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _contain "$1" "${!#}"; echo "${COMPREPLY[*]}"`
	for line, want := range map[string]string{
		"diff --patch ": "try", "apply try ": "", "run --overlay t": "try", "profile ": "dev", "mcp --profile ": "dev",
		"exec --timeout 5 ": "web", "signal web H": "HUP", "wait web ": "", "ci --memory 4G gith": "github", "ci gitlab p": "prepare",
		"st": "start stop", "stop w": "web", "stop web ": "", "logs --tail 5 w": "web worker", "start --ready-p": "--ready-port",
		"run --backend sub": "subreaper", "run --backend = sub": "subreaper", "run --idle-on cpu,i": "cpu,io",
		"help pa": "pause", "completion z": "zsh", "run --timeout 5 -- compop": "compopt",
	} {
		bash := exec.Command("bash", append([]string{"--norc", "-c", script, "bash", testbed.Contain(t)}, strings.Split(line, " ")...)...)
		complete(t, bash, line, want)
	}
	t.Run("fish", func(t *testing.T) {
		if _, err := exec.LookPath("fish"); err != nil {
			testbed.Skip(t, "needs fish")
		}
		for line, want := range map[string]string{"stop w": "web", "run --overlay=t": "--overlay=try"} {
			complete(t, exec.Command("fish", "--no-config", "-c", "contain completion fish | source; complete -C 'contain "+line+"'"), line, want)
		}
	})
}
