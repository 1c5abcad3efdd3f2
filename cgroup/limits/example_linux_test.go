package limits_test

import (
	"fmt"
	"log"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/cgroup/limits"
)

func ExampleNew() {
	set, err := limits.New(&specs.LinuxResources{
		Memory: &specs.LinuxMemory{Limit: new(int64(64 << 20))},
		CPU:    &specs.LinuxCPU{Quota: new(int64(50_000))},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(set.Controllers())
	// Output: [cpu memory]
}

func ExampleSet_Apply() {
	set, err := limits.New(&specs.LinuxResources{Pids: &specs.LinuxPids{Limit: new(int64(100))}})
	if err != nil {
		log.Fatal(err)
	}
	delegated := cgroup.Group("/sys/fs/cgroup/system.slice/runner.service")
	if err := delegated.EnableControllers(set.Controllers()...); err != nil {
		log.Fatal(err)
	}
	job := delegated.Child("job")
	if err := job.Create(); err != nil {
		log.Fatal(err)
	}
	if err := set.Apply(job); err != nil {
		log.Fatal(err)
	}
}
