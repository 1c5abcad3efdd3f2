// Package helper lets a library run the program that imports it again, in a role
// that an init function takes up in place of main.
//
// Every role is entered alike: its name is argv[0], and its standard input is a
// connection to its parent that carries the messages of package wire. It has no
// other standard stream to speak of, since the program's own initialisers may run first.
package helper

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/helper/headstart"
)

// SupervisorTitle is what every supervisor calls itself.
const SupervisorTitle = "contain-super"

// Enter runs main and exits, if this process was started in role. Call it from
// an init function. A set-ID program refuses, since a role runs whatever its caller asks.
func Enter(role string, main func() error) {
	if len(os.Args) == 0 || os.Args[0] != role {
		return
	}
	if privileged() {
		Exit(role, errors.New("refusing to run with set-ID bits or file capabilities"))
	}
	Exit(role, main())
}

// Exit ends a helper whose work ended with err.
func Exit(role string, err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, role+":", err)
		syscall.Exit(125)
	}
	syscall.Exit(0) // os.Exit would run the program's hooks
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
