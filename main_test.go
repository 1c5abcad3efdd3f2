package contain_test

import (
	"context"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// play returns a command that has the fixture follow a script, and its observer.
func play(t *testing.T, script string) (*contain.Cmd, *testbed.Observer) {
	return playContext(t.Context(), t, script)
}

func playContext(ctx context.Context, t *testing.T, script string) (*contain.Cmd, *testbed.Observer) {
	o := testbed.Observe(t)
	argv := o.Argv(script)
	return contain.CommandContext(ctx, argv[0], argv[1:]...), o
}

func start(t *testing.T, cmd *contain.Cmd) {
	t.Helper()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cmd.Process.Kill() })
}

func wait(t *testing.T, cmd *contain.Cmd) error {
	t.Helper()
	return testbed.Within(t, "Wait to return", cmd.Wait)
}
