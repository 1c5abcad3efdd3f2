package diagnosis

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

// This much works on every system, and from Go.
func TestLibraryRecordsATimeout(t *testing.T) {
	t.Parallel()
	o := testbed.Observe(t)
	argv := o.Argv("publish leader say ready hang")
	cmd := contain.Command(argv[0], argv[1:]...)
	cmd.IdleTimeout, cmd.Grace, cmd.ShowArgs = testbed.Margin, contain.NoGrace, true
	cmd.TimelinePath, cmd.SummaryPath = o.Path("t.json"), o.Path("summary.md")
	testbed.Check(t, cmd.Start())
	o.Await("leader")
	if err := testbed.Within(t, "the timeout", cmd.Wait); !errors.Is(err, contain.ErrIdle) {
		t.Fatal(err)
	}
	o.AssertGone()
	r := cmd.Result
	if testbed.Current() == testbed.Wine && len(r.Tree) > 0 && r.Tree[0].Args == nil {
		t.Log("under Wine no command line is read")
		argv = nil
	}
	if len(r.Tree) == 0 || !slices.Equal(r.Tree[0].Args, argv) || r.Tree[0].Memory == nil || r.Sampled.MemoryPeak == nil || len(r.Top) == 0 {
		t.Errorf("the result is %+v, with %+v", r, r.Sampled)
	}
	for name, want := range map[string]string{cmd.TimelinePath: `"name":"kill"`, cmd.SummaryPath: "was ended for being idle"} {
		if data, err := os.ReadFile(name); !strings.Contains(string(data), want) {
			t.Errorf("%s is %q: %v", name, data, err)
		}
	}
}
