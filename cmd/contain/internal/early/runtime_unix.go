//go:build unix

package early

import (
	"os"
	"syscall"
)

// hiddenPrefix begins the names under which the runtime's variables pass an exec unheeded.
const hiddenPrefix = "CONTAIN_HIDDEN_"

// leaveRuntimeSettings keeps the variables that tune Go's runtime for the command.
// This process's runtime has read them already, so it starts again without them,
// and then puts them back.
func leaveRuntimeSettings() {
	names := []string{"GODEBUG", "GOGC", "GOMEMLIMIT", "GOTRACEBACK"}
	if rename(names, hiddenPrefix, "") || !rename(names, "", hiddenPrefix) {
		return
	}
	if self, err := os.Executable(); err == nil {
		_ = syscall.Exec(self, os.Args, os.Environ()) // failing that, the settings apply here too
	}
	rename(names, hiddenPrefix, "")
}

// rename gives variables another prefix, and reports whether any was set.
func rename(names []string, from, to string) (found bool) {
	for _, name := range names {
		if value, ok := os.LookupEnv(from + name); ok {
			_, _, found = os.Unsetenv(from+name), os.Setenv(to+name, value), true // these names are valid
		}
	}
	return found
}
