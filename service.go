package contain

import (
	"github.com/contain/contain/internal/config"
	_ "github.com/contain/contain/internal/service" // the role that leads a Service
)

// A Service starts the command of a named workload again. The workload lasts through all
// the runs, and its log, sandbox and limits with it. Each run's processes are dead before
// the next run begins. It does not work on Windows.
type Service struct {
	// Restart says after which exits. The delay doubles from 100 ms, and the workload ends as its
	// command did when that has exited six times in a row within 10 s of its start.
	Restart RestartPolicy
	// Watch restarts the command when a file that matches one of these patterns changes, and
	// also if it has exited. In a pattern, ** matches any depth, and a directory stands for all
	// in it. What Git ignores counts only if it is named before the pattern's first wildcard.
	Watch []string
}

// A RestartPolicy says after which exits a [Service] is started again.
type RestartPolicy = config.RestartPolicy

// The restart policies.
const (
	RestartNever     = config.RestartNever
	RestartOnFailure = config.RestartOnFailure
	RestartAlways    = config.RestartAlways
)
