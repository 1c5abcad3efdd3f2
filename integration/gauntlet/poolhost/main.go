// Poolhost takes the gauntlet's command line, and runs its workload as a library
// host would, on a supervisor from a Pool that has already served another.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/contain/contain"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	pool := contain.NewPool(1)

	flags := flag.NewFlagSet("run", flag.ExitOnError)
	grace, linger, timeout := flags.Duration("grace", 0, ""), flags.Duration("linger", 0, ""), flags.Duration("timeout", 0, "")
	reportPath, parent := flags.String("report", "", ""), flags.String("cgroup-parent", "", "")
	_ = flags.Parse(os.Args[2:]) // it exits on error

	first := contain.Command("true")
	first.Pool = pool
	if err := first.Run(); err != nil {
		log.Fatal(err)
	}
	cmd := contain.CommandContext(ctx, flags.Arg(0), flags.Args()[1:]...)
	cmd.Pool, cmd.Grace, cmd.Linger, cmd.Timeout, cmd.ReportPath, cmd.CgroupParent = pool, *grace, *linger, *timeout, *reportPath, *parent
	err := cmd.Run()
	pool.Close()

	switch {
	case errors.Is(err, contain.ErrTimeout):
		os.Exit(124)
	case errors.Is(err, context.Canceled):
		stop()
		self, _ := os.FindProcess(os.Getpid())
		_ = self.Signal(syscall.SIGTERM)
		time.Sleep(time.Minute)
	case cmd.ProcessState == nil:
		os.Exit(125)
	}
	os.Exit(cmd.ProcessState.ExitCode())
}
