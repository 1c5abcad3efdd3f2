//go:build unix

package contain_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

// TestParityWithOSExec builds one program twice, changing only its import, and
// compares what the two print.
func TestParityWithOSExec(t *testing.T) {
	const source = "testdata/parity/main.go"
	text, err := os.ReadFile(source)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	ported := strings.Replace(string(text), `"os/exec"`, `exec "github.com/contain/contain"`, 1)
	if err := os.WriteFile(filepath.Join(dir, "main.go"), []byte(ported), 0o644); err != nil || ported == string(text) {
		t.Fatalf("the import was not replaced: %v", err)
	}

	scratch := testbed.Dir(t)
	run := func(file string) []string {
		program := filepath.Join(dir, "program")
		build := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, file)
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		cmd := exec.CommandContext(t.Context(), program)
		cmd.Dir = scratch
		out, err := cmd.Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok || err != nil {
			t.Fatalf("%s: %v\n%s%+v", file, err, out, exit)
		}
		return strings.Split(string(out), "\n")
	}
	want, got := run(source), run(filepath.Join(dir, "main.go"))
	if len(got) != len(want) || len(want) < 40 {
		t.Fatalf("os/exec printed %d lines, contain %d", len(want), len(got))
	}
	for i := range want {
		if got[i] != want[i] {
			t.Errorf("os/exec: %s\ncontain: %s", want[i], got[i])
		}
	}
}
