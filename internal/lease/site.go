package lease

import (
	"os"

	"github.com/contain/contain/report"
)

// A Site is where the host has decided that a workload will live.
type Site struct {
	Backend report.Backend

	Cgroup string   // the workload's, if it has one
	Leaf   string   // the cgroup beneath it in which the leader starts
	Lock   *os.File // holds the flock that marks Cgroup as owned

	Mark string // what the members of a process group inherit, to be found by

	Job *os.File // the workload's Job Object, on Windows
}
