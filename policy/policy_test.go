package policy_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/policy"
)

func TestApply(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, "policy.toml")
	testbed.Check(t, os.WriteFile(name, []byte("timeout = 90\nread = ['.']\nenv = ['A=b']\nmemory = '1M'\n"), 0o644))
	shared := &contain.Sandbox{Read: append(make([]string, 0, 4), "/own")}
	cmd := contain.Command("true")
	cmd.Sandbox = shared
	testbed.Check(t, policy.Apply(cmd, name))
	if cmd.Timeout != 90*time.Second || !slices.Equal(cmd.Sandbox.Read, []string{"/own", dir + "/."}) || len(cmd.Sandbox.DenyWrite) != 1 ||
		!slices.Contains(cmd.Environ(), "A=b") || *cmd.Resources.Memory.Limit != 1<<20 {
		t.Errorf("got %+v, with %+v", cmd, cmd.Sandbox)
	}
	if len(shared.Read) != 1 || shared.Read[:2][1] != "" {
		t.Errorf("a sandbox that other commands may share became %+v", shared)
	}
	testbed.Check(t, os.WriteFile(name, []byte("\njson = true\n"), 0o644))
	testbed.WantError(t, policy.Apply(contain.Command("true"), name), "policy.toml:2: json cannot be honoured")
}
