//go:build unix

package early

import (
	"os"
	"syscall"
)

// hiddenPrefix begins the names under which the runtime's variables pass an exec unheeded.
const hiddenPrefix = "CONTAIN_HIDDEN_"

var runtimeVariables = [...]string{"GODEBUG", "GOGC", "GOMEMLIMIT", "GOTRACEBACK"}

// leaveRuntimeSettings keeps the variables that tune Go's runtime for the command.
// This process's runtime has read them already, so it starts again without them,
// and then puts them back.
func leaveRuntimeSettings() {
	if restoreVariables() || !hideVariables() {
		return
	}
	if self, err := os.Executable(); err == nil {
		_ = syscall.Exec(self, os.Args, os.Environ()) // failing that, the settings apply here too
	}
	restoreVariables()
}

// hideVariables leaves each empty, so that it keeps its place among the others.
func hideVariables() (found bool) {
	for _, name := range runtimeVariables {
		if value := os.Getenv(name); value != "" {
			_, _, found = os.Setenv(name, ""), os.Setenv(hiddenPrefix+name, value), true // these names are valid
		}
	}
	return found
}

func restoreVariables() (found bool) {
	for _, name := range runtimeVariables {
		if value := os.Getenv(hiddenPrefix + name); value != "" {
			_, _, found = os.Setenv(name, value), os.Unsetenv(hiddenPrefix+name), true
		}
	}
	return found
}
