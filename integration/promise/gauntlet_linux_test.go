package promise

import (
	"testing"

	"github.com/contain/contain/integration/gauntlet"
	"github.com/contain/contain/internal/test/testbed"
)

func TestHardGauntletWithHiddenProcesses(t *testing.T) {
	testbed.NeedMounts(t)
	gauntlet.RunHard(t, gauntlet.HiddenProcesses())
}

func TestHardGauntletWithNoThreads(t *testing.T) { gauntlet.RunHard(t, gauntlet.NoThreads()) }

func TestHardGauntletWithAFloodOfClients(t *testing.T) {
	gauntlet.RunHard(t, gauntlet.FloodOfClients())
}
