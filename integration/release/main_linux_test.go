// Package release holds today's code to what the last release promised. Its tests
// build that release from git history; "make test-release" runs them.
package release

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

const (
	module      = "github.com/contain/contain"
	hostPackage = "integration/release/releasehost"
	root        = "../.."
)

var (
	commit  = flag.String("release", "", "the commit of the release")
	apidiff = flag.String("apidiff", "apidiff", "the apidiff command")
)

func TestMain(m *testing.M) { testbed.Main(m) }

// A version is the source and the programs of the release, or of today.
type version struct {
	name, source, contain, host string
}

// versions begins every test.
func versions(t *testing.T) (released, today version) {
	t.Helper()
	if *commit == "" {
		t.Skip("make test-release runs this test")
	}
	t.Parallel()
	today = version{name: "today", source: root, contain: testbed.Contain(t), host: testbed.Binary(t, hostPackage)}
	testbed.Fixture(t)                   // now, so that no wait is spent on the compiler
	testbed.Binary(t, "cmd/contain-mcp") // "contain mcp" looks for it before it reads a policy
	building.Do(func() { built, errBuilding = buildRelease(today) })
	testbed.Check(t, errBuilding)
	return built, today
}

var (
	building    sync.Once
	built       version
	errBuilding error
)

// buildRelease puts the release's programs beside today's.
func buildRelease(today version) (v version, err error) {
	v = version{name: "release", contain: today.contain + "-release", host: today.host + "-release"}
	if v.source, err = checkOut(); err != nil {
		return v, err
	}
	const strip = "-ldflags=-s -w"
	if _, err := tool(v.source, nil, "go", "build", "-buildvcs=false", strip, "-o", v.contain, "./cmd/contain"); err != nil {
		return v, err
	}
	host, err := filepath.Abs("releasehost/main_linux.go") // named as a file, it imports from the module where go runs
	if err != nil {
		return v, err
	}
	_, err = tool(v.source, nil, "go", "build", "-buildvcs=false", strip, "-o", v.host, host)
	return v, err
}

// checkOut returns the release's source. It is kept, because Go's build cache
// knows a package by its directory.
func checkOut() (string, error) {
	hash, err := tool(root, nil, "git", "rev-parse", "--verify", *commit+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("the release is not in this clone's history (a shallow one needs git fetch --unshallow): %w", err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	source := filepath.Join(cache, "contain-release", hash)
	if _, err := os.Stat(source); err == nil {
		return source, nil
	}
	if err := os.MkdirAll(filepath.Dir(source), 0o755); err != nil {
		return "", err
	}
	work, err := os.MkdirTemp(filepath.Dir(source), "extract")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	if _, err := tool(root, nil, "git", "archive", "--prefix", "source/", "-o", work+"/source.tar", hash); err != nil {
		return "", err
	}
	if _, err := tool(work, nil, "tar", "--no-same-owner", "-xf", "source.tar"); err != nil {
		return "", err
	}
	if err := os.Rename(work+"/source", source); err != nil && !os.IsExist(err) { // another run may have won
		return "", err
	}
	return source, nil
}

// tool returns the output of a development tool, which go test's own timeout bounds.
func tool(dir string, env []string, argv ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off"), env...)
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(output)), nil
}

// A scene is one test's observer and state directory.
type scene struct {
	*testbed.Observer
	t   *testing.T
	cwd string // of its commands
}

func newScene(t *testing.T) scene {
	o := testbed.Observe(t)
	return scene{o, t, o.Dir}
}

func (s scene) environ() []string {
	return append(os.Environ(), "CONTAIN_STATE_DIR="+s.Path("state"), "XDG_STATE_HOME="+s.Path("overlays"))
}

func (s scene) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(testbed.Context(s.t), program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.cwd, s.environ(), testbed.Patience()
	return cmd
}

// contain runs a version's command, which must exit with status, and returns its output.
func (s scene) contain(v version, status int, words string, more ...string) string {
	s.t.Helper()
	var stderr bytes.Buffer
	cmd := s.command(v.contain, append(strings.Fields(words), more...)...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if cmd.ProcessState == nil || testbed.Status(cmd.ProcessState) != status {
		s.t.Fatalf("contain %s (%s): got %v, want status %d\n%s%s", words, v.name, err, status, output, &stderr)
	}
	return string(output)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return value
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
