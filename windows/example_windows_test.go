package windows_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"

	"github.com/contain/contain/windows"
)

func Example() {
	job, err := windows.NewJob()
	if err != nil {
		log.Fatal(err)
	}
	defer job.Close() // kills whatever is left

	shell, err := exec.LookPath("cmd")
	if err != nil {
		log.Fatal(err)
	}
	process, err := job.Start(shell, []string{"cmd", "/c", "exit 3"}, &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{os.Stdin.Fd(), os.Stdout.Fd(), os.Stderr.Fd()},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer process.Close()

	if err := job.Wait(context.Background()); err != nil {
		log.Fatal(err)
	}
	status, err := process.Status()
	fmt.Println(status.ExitCode, err)
	// Output: 3 <nil>
}
