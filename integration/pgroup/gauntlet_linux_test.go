package pgroup_test

import (
	"testing"

	"github.com/contain/contain/integration/gauntlet"
	"github.com/contain/contain/report"
)

func TestGauntlet(t *testing.T) {
	gauntlet.Run(t, gauntlet.Config{
		Flags: []string{"--backend", "pgroup"}, Backend: report.Pgroup, Unprivileged: true,
		// The daemon has left the session, lost its parent and cleared its
		// environment before the ending begins. Nothing ties it to the workload.
		Leaks: func(escape, _ string) bool { return escape == "daemon" },
	})
}
