package core_test

import (
	"testing"

	"github.com/contain/contain/integration/gauntlet"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestGauntletOnCgroup(t *testing.T) {
	parent := testbed.Cgroup(t)
	gauntlet.Run(t, gauntlet.Config{Flags: []string{"--cgroup-parent", string(parent)}, Backend: report.Cgroup})
}

func TestGauntletOnSubreaper(t *testing.T) {
	gauntlet.Run(t, gauntlet.Config{Flags: []string{"--backend", "subreaper"}, Backend: report.Subreaper, Unprivileged: true})
}

func TestGauntletThroughAPool(t *testing.T) {
	parent := testbed.Cgroup(t)
	host := testbed.Binary(t, "integration/gauntlet/poolhost")
	gauntlet.Run(t, gauntlet.Config{Host: host, Flags: []string{"--cgroup-parent", string(parent)}, Backend: report.Cgroup})
}
