//go:build unix

package contain_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/contain/contain"
)

// With os/exec this would block for a minute, on the pipe that the sleeper holds.
func ExampleCmd_Output() {
	cmd := contain.Command("sh", "-c", "nohup sleep 60 & echo hi")
	out, err := cmd.Output()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%q, and %d leftover\n", out, cmd.Result.LeftoverCount)
	// Output: "hi\n", and 1 leftover
}

func ExampleCmd_timeout() {
	cmd := contain.Command("sleep", "60")
	cmd.Timeout = 50 * time.Millisecond
	err := cmd.Run()
	fmt.Println(err)
	fmt.Println(errors.Is(err, contain.ErrTimeout), cmd.Result.Reason)
	// Output:
	// contain: sleep timed out after 50ms
	// true timeout
}

func ExampleCapture() {
	output := contain.NewCapture(12)
	cmd := contain.Command("seq", "10000")
	cmd.Stdout = output
	if err := cmd.Run(); err != nil {
		log.Fatal(err)
	}
	head, tail, dropped := output.Parts()
	fmt.Printf("%q %d %q\n", head, dropped, tail)
	// Output: "1\n2\n3\n" 48882 "10000\n"
}

func ExampleGroup() {
	group := contain.NewGroup(context.Background(), 2)
	for _, program := range []string{"true", "false", "true"} {
		group.Go(contain.Command(program))
	}
	for _, outcome := range group.Wait() {
		fmt.Println(outcome.Err)
	}
	// Output:
	// <nil>
	// exit status 1
	// <nil>
}

func ExamplePool() {
	pool := contain.NewPool(1)
	defer pool.Close()
	for _, word := range []string{"one", "two"} {
		cmd := contain.Command("echo", word)
		cmd.Pool = pool
		out, err := cmd.Output()
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s", out)
	}
	// Output:
	// one
	// two
}
