package place

import (
	"errors"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/report"
)

func TestExplain(t *testing.T) {
	silent := errors.New("no answer")
	refusals := []Refusal{{report.Cgroup, errors.New("read-only; remount it")}, {report.Systemd, silent}}
	for want, resources := range map[string]*specs.LinuxResources{
		"the cgroup back end is not available: read-only; remount it; nor is systemd: no answer":                     nil,
		"the limits cannot be enforced with the cgroup back end: read-only; remount it; nor with systemd: no answer": {},
	} {
		if err := Explain(Request{Resources: resources}, refusals); err.Error() != want || !errors.Is(err, silent) {
			t.Errorf("got %q, want %q, matching its causes", err, want)
		}
	}
}
