package named_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/contain/contain"
	"github.com/contain/contain/named"
)

// One process starts a server, and any other of the same user's can stop it.
func Example() {
	cmd := contain.Command("npm", "run", "dev")
	cmd.Name, cmd.Detach = "web", true
	cmd.Ready = &contain.Readiness{Ports: []int{3000}}
	if err := cmd.Start(); err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	if err := named.Logs(ctx, os.Stdout, "web", named.LogsOptions{Tail: new(10)}); err != nil {
		log.Print(err)
	}
	web, err := named.Stop(ctx, "web")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(web.Report.Reason)
}
