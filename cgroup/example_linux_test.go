package cgroup_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/contain/contain/cgroup"
)

// This needs the right to write to the caller's own cgroup.
func Example() {
	own, err := cgroup.Current()
	if err != nil {
		log.Fatal(err)
	}
	group := own.Child(fmt.Sprint("example-", os.Getpid()))
	if err := group.Create(); err != nil {
		log.Fatal(err)
	}
	pid, err := group.StartProcess("/bin/sh", []string{"sh", "-c", "setsid sleep 60 & sleep 60"}, nil)
	if err != nil {
		log.Fatal(err)
	}

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	fmt.Println("destroyed:", group.Destroy(ctx) == nil)
	_, _ = syscall.Wait4(pid, nil, 0, nil)
}
