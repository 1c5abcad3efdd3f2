package subreaper_test

import (
	"fmt"
	"log"
	"os/exec"
	"syscall"

	"github.com/contain/contain/subreaper"
)

func Example() {
	if err := subreaper.Enable(); err != nil {
		log.Fatal(err)
	}
	// The shell exits, and its orphan becomes our child.
	if err := exec.Command("sh", "-c", "setsid sleep 60 &").Run(); err != nil {
		log.Fatal(err)
	}
	for remaining := true; remaining; {
		for process := range subreaper.Descendants() {
			_ = process.Signal(syscall.SIGKILL) // it may have just exited
		}
		subreaper.Wait()
		remaining = subreaper.Reap(func(change subreaper.Change) {
			fmt.Println("reaped an orphan:", change.Status.Signal())
		})
	}
	// Output: reaped an orphan: killed
}
