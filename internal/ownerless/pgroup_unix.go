//go:build unix

package ownerless

import (
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/registry"
	"github.com/contain/contain/internal/tree"
	"github.com/contain/contain/report"
)

func endProcessGroup(record registry.Record) {
	if record.Backend != report.Pgroup {
		return
	}
	var leader lease.Started
	if record.ThisBoot() { // otherwise only the mark proves anything
		leader = lease.Started{PID: record.PID, Birth: record.Birth}
	}
	tree.EndLostProcessGroup(record.Mark, leader)
}
