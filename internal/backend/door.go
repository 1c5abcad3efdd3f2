package backend

import (
	"context"

	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// An Enterable is a [Tree] in which other commands may be run.
type Enterable interface {
	// Door returns the way in, or says why there is none.
	Door() (Door, error)
}

// A Door starts supervisors inside a workload, its guests. A guest is no member:
// the tree sends neither it nor its processes the stop signal, and kills it last.
type Door interface {
	// Describe fills in what the back end knows. It fails if nothing could run just now.
	Describe(*wire.Job) error
	Admit() (Guest, error)
	Phases() Phases
}

// Phases are done, one by one, as a workload ends.
type Phases struct {
	// Leader is done when guests with nothing to do must leave, or the tree would never be empty.
	Leader context.Context
	// Running is done when everyone is to get the stop signal, and Grace when the killing begins.
	Running, Grace context.Context
}

// A Guest is a supervisor inside a workload. It exits when its lease is closed.
type Guest interface {
	Lease() *wire.Host
	// Locate returns this process's number for an unreaped child of the guest.
	Locate(leader wire.Started) wire.Started
	Kill()
	// Rescue kills the guest and ends the command that it supervised, whose cgroup
	// may be empty. It reports whether it was sure to find all of that.
	Rescue(cgroup string, leader wire.Started) (_ report.Report, complete bool)
}
