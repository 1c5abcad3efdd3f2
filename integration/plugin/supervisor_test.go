package plugin_test

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

// The probes run under a dedicated supervisor too. These are the ways to misname one.
func TestSupervisorThatIsNone(t *testing.T) {
	fixture, o := testbed.Fixture(t), testbed.Observe(t)
	temp := setTempRoot(t, testbed.Dir(t))
	for supervisor, want := range map[string]error{
		o.Path("missing.exe"): fs.ErrNotExist,
		fixture:               contain.ErrSupervisorLost, // it fails at once, for want of arguments
	} {
		cmd := contain.Command(fixture, o.Dir, "touch", "ran")
		cmd.Supervisor, cmd.TempDirEnv = supervisor, []string{"T"}
		err := testbed.Within(t, "the start to fail", cmd.Run)
		if !errors.Is(err, want) || o.Has("ran") {
			t.Errorf("%s: got %v, want %v", supervisor, err, want)
		}
		assertMentions(t, fmt.Sprint(err), "supervisor")
		assertEmpty(t, temp)
	}
}
