package testbed

import (
	"os/exec"
	"testing"
)

// NeedPrograms skips a test unless each of them is installed.
func NeedPrograms(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Skip(t, "needs "+program)
		}
	}
}

// NeedSandbox skips a test on a machine that lacks one of a sandbox's protections.
func NeedSandbox(t testing.TB) {
	t.Helper()
	cmd := exec.Command(Contain(t), "run", "--sandbox", "true")
	cmd.Dir = Dir(t)
	if output, err := cmd.CombinedOutput(); err != nil {
		Skip(t, "needs a sandbox: "+string(output))
	}
}
