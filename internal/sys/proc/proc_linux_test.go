package proc_test

import (
	"os/exec"
	"slices"
	"testing"

	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/test/testbed"
)

// "setsid sleep 9 &" is in the middle of an exec just as its shell exits.
func TestEnvironIsNeverEmptyDuringAnExec(t *testing.T) {
	// The count drops to 300 once the file $2 says that the test is reading.
	const again = `n=$1; [ $n -gt 300 ] && [ -e "$2" ] && n=300; [ $n -gt 0 ] && exec sh -c "$0" "$0" $((n - 1)) "$2"`
	o := testbed.Observe(t)
	cmd := exec.CommandContext(testbed.Context(t), "sh", "-c", again, again, "100000", o.Path("reading"))
	cmd.Env = append(cmd.Environ(), "KEPT=1")
	testbed.Check(t, cmd.Start())
	defer cmd.Wait()
	defer cmd.Process.Kill()
	p, _ := proc.Find(cmd.Process.Pid)
	read := 0
	for p.Alive() {
		env, err := p.Environ()
		if err != nil {
			continue
		}
		if !slices.Contains(env, "KEPT=1") {
			t.Fatalf("reading %d lacks the variable, and has %d others", read, len(env))
		}
		if read++; read == 1 {
			o.Tell("reading")
		}
	}
	if read == 0 {
		t.Error("it was never read")
	}
}
