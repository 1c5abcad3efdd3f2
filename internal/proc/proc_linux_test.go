package proc_test

import (
	"errors"
	"os/exec"
	"slices"
	"testing"

	"github.com/contain/contain/internal/proc"
)

// "setsid sleep 9 &" is in the middle of an exec just as its shell exits.
func TestEnvironIsNeverEmptyDuringAnExec(t *testing.T) {
	const again = `[ "$1" -gt 0 ] && exec sh -c "$0" "$0" $(($1 - 1))`
	cmd := exec.Command("sh", "-c", again, again, "300")
	cmd.Env = append(cmd.Environ(), "KEPT=1")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer cmd.Wait()
	defer cmd.Process.Kill()
	p, _ := proc.Find(cmd.Process.Pid)
	read := 0
	for p.Alive() {
		env, err := p.Environ()
		if err == nil && !slices.Contains(env, "KEPT=1") {
			t.Fatalf("reading %d lacks the variable, and has %d others", read, len(env))
		} else if !errors.Is(err, proc.ErrUnsettled) {
			read++
		}
	}
	if read == 0 {
		t.Error("it was never read")
	}
}
