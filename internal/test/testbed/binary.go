package testbed

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
)

const module = "github.com/contain/contain"

var (
	binDir string
	builds sync.Map // package path to func() error
)

// Main runs the tests of a package that uses [Binary]. Call it from TestMain.
func Main(m *testing.M) {
	// The path of a socket holds about 100 bytes, of which macOS's $TMPDIR takes 49.
	if runtime.GOOS != "windows" && len(os.TempDir()) > 16 {
		os.Setenv("TMPDIR", "/tmp")
	}
	dir, err := os.MkdirTemp("", "contain-test-")
	if err == nil {
		err = os.Chmod(dir, 0o755)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	binDir = dir
	// The caller's defaults must not reach the tests, nor the tests the caller's workloads.
	for _, name := range []string{"CONTAIN_GRACE", "CONTAIN_BACKEND", "CONTAIN_CGROUP_PARENT"} {
		os.Unsetenv(name)
	}
	os.Setenv("CONTAIN_STATE_DIR", filepath.Join(dir, "state"))
	// Nobody reads a supervisor's standard error, so a race there must be fatal.
	os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	resetIgnoredSignals()
	unmeter := func() {}
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() != "" {
		unmeter = meter()
	}
	status := m.Run()
	unmeter()
	os.RemoveAll(dir)
	os.Exit(status)
}

// Contain returns the path of the contain command.
func Contain(t testing.TB) string { return Binary(t, "cmd/contain") }

// Fixture returns the path of the program that plays the workloads.
func Fixture(t testing.TB) string { return Binary(t, "internal/test/fixture") }

// Binary builds a main package of this module, and returns the program's path.
// If $CONTAIN_TEST_BIN is set, the program is there already.
func Binary(t testing.TB, pkg string) string {
	t.Helper()
	name := path.Base(pkg)
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	if dir := os.Getenv("CONTAIN_TEST_BIN"); dir != "" {
		return filepath.Join(dir, name)
	}
	if binDir == "" {
		t.Fatal("TestMain must call testbed.Main")
	}
	program := filepath.Join(binDir, name)
	build, _ := builds.LoadOrStore(pkg, sync.OnceValue(func() error { return compile(pkg, program) }))
	if err := build.(func() error)(); err != nil { //nolint:forcetypeassert // stored just above
		t.Fatal(err)
	}
	return program
}

// WriteProgram writes a file that anyone may execute. A child forked meanwhile
// would hold it open for writing, and so make that fail with ETXTBSY.
func WriteProgram(t testing.TB, path string, content []byte) {
	t.Helper()
	syscall.ForkLock.RLock()
	err := os.WriteFile(path, content, 0o755)
	syscall.ForkLock.RUnlock()
	Check(t, errors.Join(err, os.Chmod(path, 0o755)))
}

// These are read early, because a test may change them.
var (
	startDir, _ = os.Getwd()
	startEnv    = os.Environ()
)

func compile(pkg, program string) error {
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program, module+"/"+pkg)
	cmd.Dir, cmd.Env = startDir, append(slices.Clone(startEnv), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return os.Chmod(program, 0o755)
}
