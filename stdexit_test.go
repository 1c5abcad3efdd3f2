package contain_test

import (
	"errors"
	"os/exec"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

func TestErrorsAsFindsTheStandardExitError(t *testing.T) {
	argv := testbed.Observe(t).Argv("warn why exit 3")
	cmd := contain.Command(argv[0], argv[1:]...)
	_, err := cmd.Output()
	std, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		t.Fatalf("%v is none", err)
	}
	if std.ExitCode() != 3 || std.Error() != "exit status 3" || std.Pid() != cmd.Process.Pid || string(std.Stderr) != "why\n" ||
		std.UserTime() != cmd.ProcessState.UserTime() || std.Sys() != cmd.ProcessState.Sys() {
		t.Errorf("it is %v of process %d, with %q", std, std.Pid(), std.Stderr)
	}

	// An exec.ExitError with status 0 would read as a success.
	argv = testbed.Observe(t).Argv("child [ hang ]")
	cmd = contain.Command(argv[0], argv[1:]...)
	cmd.Leftovers, cmd.Linger, cmd.Grace = contain.FailLeftovers, contain.NoLinger, contain.NoGrace
	if err := cmd.Run(); !errors.Is(err, contain.ErrLeftovers) || errors.As(err, &std) {
		t.Errorf("got %v, and %v", err, std)
	}
}
