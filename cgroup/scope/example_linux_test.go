package scope_test

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/contain/contain/cgroup/scope"
)

func ExampleStart() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	group, err := scope.Start(ctx, scope.Config{
		Name:        fmt.Sprintf("example-%d.scope", os.Getpid()),
		PID:         os.Getpid(),
		Controllers: []string{"memory"},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("this process now manages", group)
}
