// Needy is a host with a package that cannot be initialised without its environment.
package main

import (
	"fmt"

	"github.com/contain/contain"
	_ "github.com/contain/contain/testdata/needy/settings"
)

func main() { fmt.Println(contain.Command("true").Run()) }
