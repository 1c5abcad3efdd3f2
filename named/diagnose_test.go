package named

import "testing"

func TestSeparate(t *testing.T) {
	causes, remedies := separate("contain: the limits cannot be enforced with the cgroup back end: not delegated; set Delegate=yes; nor with systemd: no manager; enable lingering")
	if causes != "cgroup: not delegated; systemd: no manager" || remedies != "set Delegate=yes; or enable lingering" {
		t.Errorf("causes %q, remedies %q", causes, remedies)
	}
}
