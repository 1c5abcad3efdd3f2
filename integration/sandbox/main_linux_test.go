// Package sandbox_test tests the sandbox and the PID namespace from outside.
// Everything that a workload here tries to reach was set up by its test.
package sandbox_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func attempt(t testing.TB) string { return testbed.Binary(t, "integration/sandbox/attempt") }

func landlockABI() int {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(abi)
}

// tryNamespaces asks another program, so that a fault in contain cannot pass for the host's.
var tryNamespaces = sync.OnceValue(func() error {
	return testbed.Unprivileged(exec.Command("unshare", "-Urpfn", "--mount-proc", "true")).Run()
})

func needSandbox(t testing.TB) {
	t.Helper()
	if os.Getenv("CONTAIN_TEST_USERNS") != "off" && (tryNamespaces() != nil || landlockABI() < 2) {
		testbed.Skip(t, "needs unprivileged user namespaces and Landlock ABI 2")
	}
}

// A caller is who runs contain, and on what kind of host.
type caller struct {
	root    bool
	without string // "namespaces" as in Docker, "mounts" as under AppArmor, "landlock" or ""
}

func eachUser(t *testing.T, test func(*testing.T, caller)) {
	t.Run("user", func(t *testing.T) { test(t, caller{}) })
	if os.Geteuid() == 0 {
		t.Run("root", func(t *testing.T) { test(t, caller{root: true}) })
	}
}

// eachCaller covers both ways in which a sandbox is built.
func eachCaller(t *testing.T, test func(*testing.T, caller)) {
	eachUser(t, func(t *testing.T, c caller) {
		t.Run("namespaces", func(t *testing.T) { test(t, c) })
		t.Run("no_namespaces", func(t *testing.T) { test(t, caller{c.root, "namespaces"}) })
	})
}

// lacks lists what the caller's host cannot enforce.
func (c caller) lacks() []string {
	switch abi := landlockABI(); {
	case c.without == "":
		return nil
	case c.without == "landlock":
		return []string{"write"}
	case abi < 3:
		return []string{"write", "metadata", "signals"}
	case abi < 6:
		return []string{"metadata", "signals"}
	}
	return []string{"metadata"}
}

// run returns "contain run" with args, in dir.
func (c caller) run(t testing.TB, dir string, args ...string) *exec.Cmd {
	needSandbox(t)
	argv := append([]string{testbed.Contain(t), "run", "--timeout", testbed.Patience().String()}, args...)
	if c.without != "" {
		argv = append([]string{attempt(t), "without", c.without}, argv...)
	}
	return c.command(dir, argv...)
}

// sandbox is run with --sandbox, and the waivers that the host needs.
func (c caller) sandbox(t testing.TB, dir string, args ...string) *exec.Cmd {
	flags := []string{"--sandbox"}
	for _, protection := range c.lacks() {
		flags = append(flags, "--waive", protection)
	}
	return c.run(t, dir, slices.Concat(flags, args)...)
}

func (c caller) command(dir string, argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = dir
	if !c.root {
		testbed.Unprivileged(cmd)
	}
	return cmd
}

// own gives a tree to the caller.
func (c caller) own(t testing.TB, root string) {
	if c.root || os.Geteuid() != 0 {
		return
	}
	testbed.Check(t, filepath.WalkDir(root, func(path string, _ os.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, testbed.Nobody, testbed.Nobody)
	}))
}

func writeFile(t testing.TB, path, content string) string {
	t.Helper()
	testbed.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testbed.WriteProgram(t, path, []byte(content))
	return path
}

// expect runs cmd, and checks its status and that its output includes each of texts.
func expect(t *testing.T, cmd *exec.Cmd, status int, texts ...string) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	missing := slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(string(output), text) })
	if cmd.ProcessState.ExitCode() != status || missing {
		t.Errorf("%q: %v; want status %d and %q in:\n%s", cmd.Args[1:], err, status, texts, output)
	}
	return string(output)
}
