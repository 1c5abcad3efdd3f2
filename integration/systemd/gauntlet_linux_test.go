package systemd

import (
	"os/exec"
	"strconv"
	"testing"

	"github.com/contain/contain/integration/gauntlet"
	"github.com/contain/contain/internal/test/testbed"
)

// It takes a scope, since systemd would sweep a service and so hide a leak.
func TestHardGauntletWithAFullTasksMax(t *testing.T) {
	needVM(t)
	launcher, err := exec.LookPath("systemd-run")
	testbed.Check(t, err)
	gauntlet.RunHard(t, gauntlet.NoTasks(launcher, "--scope", "--quiet", "--collect",
		"--property", "Delegate=yes", "--property", "TasksMax="+strconv.Itoa(gauntlet.TaskLimit), "--"))
}
