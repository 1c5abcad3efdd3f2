package early

import (
	"math"
	"runtime/debug"
)

// leaveRuntimeSettings undoes what it can of the variables that tune Go's runtime, which are for the command.
func leaveRuntimeSettings() {
	debug.SetGCPercent(100)
	debug.SetMemoryLimit(math.MaxInt64)
}
