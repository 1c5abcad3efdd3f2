package doctor

import (
	"os"
	"strings"
	"testing"

	"github.com/contain/contain/cgroup"
)

// The refusal here is a real one, and passes through Cmd.Run.
func TestDoctorGivesTheCauseOfARefusal(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	d := doctor{ctx: t.Context(), self: self, parent: t.TempDir()}
	_, cause := cgroup.Open(d.parent)
	if cause == nil {
		t.Fatal("a plain directory passes for a cgroup")
	}
	d.tryLimits()
	if got := d.Findings[0]; got.Name != "memory" || got.Available || got.Detail != "cgroup: "+cause.Error() || !strings.Contains(got.Remedy, "memory") {
		t.Errorf("got %+v, want the cause %q", got, cause)
	}
}
