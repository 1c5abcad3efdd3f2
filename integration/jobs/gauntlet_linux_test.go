package jobs

import (
	"testing"

	"github.com/contain/contain/integration/gauntlet"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestGauntletOnCgroup(t *testing.T) {
	parent := testbed.Cgroup(t)
	gauntlet.RunInJob(t, gauntlet.Config{Flags: []string{"--cgroup-parent", string(parent)}, Backend: report.Cgroup})
	if left, _ := parent.Children(); len(left) > 0 {
		t.Errorf("cgroups are left: %v", left)
	}
}

func TestGauntletOnSubreaper(t *testing.T) {
	gauntlet.RunInJob(t, gauntlet.Config{Flags: []string{"--backend", "subreaper"}, Backend: report.Subreaper, Unprivileged: true})
}

func TestGauntletInSandbox(t *testing.T) {
	gauntlet.RunInJob(t, gauntlet.Config{Flags: []string{"--sandbox"}, Backend: report.Subreaper, Unprivileged: true})
}
