package systemd

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path"
	"testing"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/test/testbed"
)

// needVM skips elsewhere, since these tests install units and exhaust memory.
func needVM(t testing.TB) {
	t.Helper()
	testbed.NeedVM(t, "needs a throw-away machine with systemd")
}

// manager selects the caller's own manager, for systemctl and systemd-run.
func manager() string {
	if os.Geteuid() == 0 {
		return "--system"
	}
	return "--user"
}

func systemctl(t *testing.T, args ...string) string {
	t.Helper()
	return command(t, append([]string{"systemctl", manager()}, args...)...)
}

func property(t *testing.T, unit, name string) string {
	t.Helper()
	return systemctl(t, "show", "--value", "--property", name, unit)
}

// service returns a unit's name, and the words that run a command as that unit and wait for it.
func service(t *testing.T, properties ...string) (unit string, launcher []string) {
	unit = "test-" + rand.Text()[:8] + ".service"
	launcher = []string{"systemd-run", manager(), "--quiet", "--wait", "--pipe", "--collect", "--unit", unit}
	for _, p := range properties {
		launcher = append(launcher, "--property", p)
	}
	t.Cleanup(func() { _ = exec.Command("systemctl", manager(), "stop", unit).Run() })
	return unit, launcher
}

// expectNoScope checks that the unit that held a workload's cgroup has gone.
func expectNoScope(t *testing.T, workload cgroup.Group) {
	t.Helper()
	scope := workload.Parent()
	if _, err := os.Stat(string(scope)); err == nil {
		t.Errorf("%s is still there", scope)
	}
	if state := property(t, path.Base(string(scope)), "LoadState"); state != "not-found" {
		t.Errorf("the scope is still %s", state)
	}
}
