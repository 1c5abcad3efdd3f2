package procfs

import (
	"maps"
	"os"
	"slices"
)

// ListeningPorts lists the TCP ports on which anything listens in this process's network namespace.
func ListeningPorts() []int {
	return slices.Collect(maps.Values(new(Listeners).table(os.Getpid())))
}
