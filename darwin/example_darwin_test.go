package darwin_test

import (
	"context"
	"fmt"
	"log"
	"os/exec"
	"syscall"

	"github.com/contain/contain/darwin"
)

// End whatever a command leaves in its process group.
func Example() {
	cmd := exec.Command("sh", "-c", "sleep 60 &")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		log.Fatal(err)
	}
	leader, err := darwin.Find(cmd.Process.Pid)
	if err != nil {
		log.Fatal(err)
	}
	if err := leader.Wait(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Until it is reaped, the leader keeps the group's number from being reused.
	fmt.Println(darwin.SignalGroup(leader.PID, syscall.SIGKILL))
	fmt.Println(cmd.Wait())
	// Output:
	// <nil>
	// <nil>
}
