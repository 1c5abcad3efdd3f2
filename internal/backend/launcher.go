package backend

import (
	"context"

	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// An Enterable is a [Tree] in which other commands may be run.
type Enterable interface {
	// Launcher returns the way in, or says why there is none.
	Launcher() (Launcher, error)
}

// A Launcher runs commands inside a workload. Each is a tree of its own, whose processes
// are the workload's members too. The workload leaves their stop signal to that tree.
type Launcher interface {
	// Describe fills in what the back end knows. It fails if nothing could run just now.
	Describe(*wire.Job) error
	// Warm prepares for the first command. If that fails, the command will say why.
	Warm()
	// Run launches a command. Its error is a [wire.Failure] where the stage is known.
	Run(*wire.Start) (Tree, error)
	Phases() Phases
	// Shed ends, for a sampled limit of the workload, the command that uses the most, unless the workload's
	// own processes use more. It takes that command's PIDs out of use, and returns their sum.
	Shed(limit report.Reason, use map[int]uint64) (freed uint64)
}

// Phases are done, one by one, as a workload ends.
type Phases struct {
	// Running is done when everyone is to get the stop signal, and Grace when the killing begins.
	Running, Grace context.Context
}

// A Namespaced is a [Tree] whose reports give the PIDs that its processes see.
type Namespaced interface {
	// InnerPID returns pid itself for a process that has no other.
	InnerPID(pid int) int
}
