package main

import (
	"fmt"
	"strings"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/diagnose/history"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// maxPrograms is how many of the heaviest a job's log names.
const maxPrograms = 3

// A severity is how a runner is to mark a line of a job's log.
type severity string

// The severities, as GitHub and Buildkite both spell them.
const (
	plain   severity = ""
	warning severity = "warning"
	failure severity = "error"
)

// A remark is one line of the account with which a job's log ends. It may quote the job.
type remark struct {
	severity severity
	text     string
}

// accountOf tells how a job ended, if that was not its own doing, and what it leaked and used.
func accountOf(result *contain.Result) (remarks []remark) {
	running, count := result.Leftovers, result.LeftoverCount
	if result.TreeCount > 0 {
		running, count = result.Tree, result.TreeCount
	}
	listed := processes(count, "") + ": " + printable.List(running, count)
	switch {
	case result.Reason != report.Exit && result.Reason != report.Signal:
		remarks = append(remarks, remark{plain, "the job " + history.Ending(result)})
		if cutShort(result) {
			remarks[0].severity = failure
		}
		for _, line := range likelyCauses(result) {
			remarks = append(remarks, remark{plain, line})
		}
		if count > 0 {
			remarks = append(remarks, remark{plain, "the job was running " + listed})
		}
	case count > 0:
		remarks = append(remarks, remark{warning, "the job leaked " + listed})
	default:
		remarks = append(remarks, remark{plain, "the job leaked no process"})
	}
	if used := figures(result); len(used) > 0 && result.Wall != nil {
		remarks = append(remarks, remark{plain, "in " + formatCPU(result.Wall) + " the job used " + strings.Join(used, ", ")})
	}
	var heaviest []string
	for _, p := range result.Top[:min(len(result.Top), maxPrograms)] {
		if p.CPU.Duration > 0 {
			heaviest = append(heaviest, p.Name+" "+formatCPU(&p.CPU))
		}
	}
	if len(heaviest) > 0 {
		remarks = append(remarks, remark{plain, "its busiest programs, as sampled: " + strings.Join(heaviest, ", ")})
	}
	return remarks
}

// cutShort reports whether a limit or a failure ended the job, and not the job itself or its runner.
func cutShort(result *contain.Result) bool {
	return result.Reason != report.Exit && result.Reason != report.Signal && result.Reason != report.Canceled
}

func figures(result *contain.Result) (used []string) {
	usage := result.Usage
	if usage.CPUUser != nil && usage.CPUSystem != nil {
		used = append(used, formatCPU(&report.Duration{Duration: usage.CPUUser.Duration + usage.CPUSystem.Duration})+" of CPU")
	}
	if usage.MemoryPeak != nil {
		used = append(used, formatMemory(usage.MemoryPeak)+" of memory at its peak")
	} else if s := result.Sampled; s != nil && s.MemoryPeak != nil {
		used = append(used, formatMemory(s.MemoryPeak)+" of memory at its sampled peak")
	}
	if usage.PIDsPeak != nil {
		used = append(used, fmt.Sprintf("%d processes and threads at its peak", *usage.PIDsPeak))
	}
	return used
}

// sayAccount prints each remark as mark has it. That gets one line with no control character.
func sayAccount(remarks []remark, mark func(severity, string) string) {
	for _, r := range remarks {
		say(mark(r.severity, "contain: "+printable.Escape(r.text)) + "\n")
	}
}

// summary is what --summary would write, under that title.
func summary(title string, result *contain.Result) []byte {
	return history.New(wire.Diagnosis{Title: title}).Summary(result)
}
