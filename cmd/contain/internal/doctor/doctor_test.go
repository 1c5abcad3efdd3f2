package doctor

import (
	"errors"
	"testing"

	"github.com/contain/contain/internal/host/place"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/report"
)

func TestSeparate(t *testing.T) {
	causes, remedies := separate([]place.Refusal{
		{Backend: report.Cgroup, Err: remedy.For(errors.New("not delegated"), "set Delegate=yes")},
		{Backend: report.Systemd, Err: remedy.For(errors.New("no manager"), "enable lingering")},
	})
	if causes != "cgroup: not delegated; systemd: no manager" || remedies != "set Delegate=yes; or enable lingering" {
		t.Errorf("causes %q, remedies %q", causes, remedies)
	}
}
