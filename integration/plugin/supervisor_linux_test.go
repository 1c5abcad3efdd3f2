package plugin_test

import (
	"os"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

func TestSupervisorIsTheOneNamed(t *testing.T) {
	host, err := os.Executable()
	testbed.Check(t, err)
	pool := contain.NewPool(1) // whose supervisors must not stand in for a named one
	defer pool.Close()
	for _, c := range []struct{ named, want string }{{"", host}, {testbed.Contain(t), testbed.Contain(t)}} {
		cmd := contain.Command("sh", "-c", "readlink /proc/$PPID/exe")
		cmd.Supervisor, cmd.Pool = c.named, pool
		assertOutput(t, cmd, c.want+"\n")
	}
}
