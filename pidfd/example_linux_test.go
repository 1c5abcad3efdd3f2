package pidfd_test

import (
	"context"
	"fmt"
	"log"
	"os/exec"
	"syscall"

	"github.com/contain/contain/pidfd"
)

func Example() {
	cmd := exec.Command("sleep", "60")
	if err := cmd.Start(); err != nil {
		log.Fatal(err)
	}
	process, err := pidfd.Open(cmd.Process.Pid)
	if err != nil {
		log.Fatal(err)
	}
	defer process.Close()

	fmt.Println(process.Signal(syscall.SIGTERM))
	fmt.Println(process.Wait(context.Background()), process.Exited())
	fmt.Println(cmd.Wait())
	// Output:
	// <nil>
	// <nil> true
	// signal: terminated
}
