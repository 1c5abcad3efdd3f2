// Package reexec lets a library run the program that imports it again, in a
// role that an init function takes up in place of main.
package reexec

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/headstart"
)

// Called reports whether this process was started in role, which is its argv[0].
// A set-ID program exits instead, since a role runs whatever its caller asks.
func Called(role string) bool {
	if len(os.Args) == 0 || os.Args[0] != role {
		return false
	}
	if privileged() {
		fmt.Fprintln(os.Stderr, role+": refusing to run with set-ID bits or file capabilities")
		syscall.Exit(125)
	}
	return true
}

// Environ returns the environment for a role: what the executable needs in
// order to load, and to report coverage and races, and none of the caller's secrets.
func Environ() []string {
	env := []string{headstart.OneProcessor}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); neededToLoad(name) || name == "GOCOVERDIR" || name == "GORACE" {
			env = append(env, entry)
		}
	}
	return env
}
