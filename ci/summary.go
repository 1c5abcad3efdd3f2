package ci

import (
	"fmt"
	"strings"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/diagnose/history"
	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// maxPrograms is how many of the heaviest a job's log names.
const maxPrograms = 3

// A Summary tells how a job ended, and what it leaked and used.
type Summary struct {
	// Result is the job's report. The reason is [report.Exit] if the job ran its course.
	Result *contain.Result
	// Lines are for the end of the job's log.
	Lines []Line
}

// Markdown returns the summary as a page with that title.
func (s *Summary) Markdown(title string) []byte { return markdown(title, s.Result) }

func markdown(title string, result *contain.Result) []byte {
	return history.New(wire.Diagnosis{Title: title}).Summary(result)
}

// A Line is one line of a [Summary].
type Line struct {
	Severity Severity
	Text     string // with no control character
}

// A Severity is how a runner is to mark a line of a job's log.
type Severity string

// The severities, as GitHub and Buildkite both spell them.
const (
	Plain   Severity = ""
	Warning Severity = "warning" // the job leaked a process
	Error   Severity = "error"   // a limit or a failure ended the job
)

// endingLines tells how a job or a stage ended, if that was not its own doing, and what it leaked.
func endingLines(subject string, result *contain.Result) (lines []Line) {
	running, count := result.Leftovers, result.LeftoverCount
	if result.TreeCount > 0 {
		running, count = result.Tree, result.TreeCount
	}
	listed := outcome.Processes(count, "") + ": " + printable.List(running, count)
	switch {
	case !ranItsCourse(result):
		lines = append(lines, Line{Plain, subject + " " + history.Ending(result)})
		if cutShort(result) {
			lines[0].Severity = Error
		}
		for _, line := range outcome.LikelyCauses(result) {
			lines = append(lines, Line{Plain, line})
		}
		if count > 0 {
			lines = append(lines, Line{Plain, subject + " was running " + listed})
		}
	case count > 0:
		lines = append(lines, Line{Warning, "the job leaked " + listed})
	default:
		lines = append(lines, Line{Plain, "the job leaked no process"})
	}
	if n := result.SurvivorCount; n > 0 {
		lines = append(lines, Line{Error, outcome.Processes(n, "") + " could not be ended: " + printable.List(result.Survivors, n)})
	}
	return escaped(lines)
}

func linesOf(result *contain.Result) []Line {
	var lines []Line
	if used := figures(result); len(used) > 0 && result.Wall != nil {
		lines = append(lines, Line{Plain, "in " + printable.Duration(result.Wall.Duration) + " the job used " + strings.Join(used, ", ")})
	}
	var heaviest []string
	for _, p := range result.Top[:min(len(result.Top), maxPrograms)] {
		if p.CPU.Duration > 0 {
			heaviest = append(heaviest, p.Name+" "+printable.Duration(p.CPU.Duration))
		}
	}
	if len(heaviest) > 0 {
		lines = append(lines, Line{Plain, "its busiest programs, as sampled: " + strings.Join(heaviest, ", ")})
	}
	return append(endingLines("the job", result), escaped(lines)...)
}

// escaped makes lines safe, since they may quote the job.
func escaped(lines []Line) []Line {
	for i := range lines {
		lines[i].Text = printable.Escape(lines[i].Text)
	}
	return lines
}

// cutShort reports whether a limit or a failure ended the job, and not the job itself or its runner.
func cutShort(result *contain.Result) bool {
	return !ranItsCourse(result) && result.Reason != report.Canceled
}

func ranItsCourse(result *contain.Result) bool {
	return result.Reason == report.Exit || result.Reason == report.Signal
}

func figures(result *contain.Result) (used []string) {
	usage := result.Usage
	if usage.CPUUser != nil && usage.CPUSystem != nil {
		used = append(used, printable.Duration(usage.CPUUser.Duration+usage.CPUSystem.Duration)+" of CPU")
	}
	if usage.MemoryPeak != nil {
		used = append(used, printable.ShortSize(*usage.MemoryPeak)+" of memory at its peak")
	} else if peak := sampledPeak(result); peak != nil {
		used = append(used, printable.ShortSize(*peak)+" of memory at its sampled peak")
	}
	if usage.PIDsPeak != nil {
		used = append(used, fmt.Sprintf("%d processes and threads at its peak", *usage.PIDsPeak))
	}
	return used
}

// sampledPeak returns the most memory that a job was seen to use, or nil. The kernel knows
// each process's own peak, which may have come and gone between two samples.
func sampledPeak(result *contain.Result) *uint64 {
	if result.Sampled == nil {
		return nil
	}
	const inherited = 32 << 20 // up to here, a process's peak may be that of the helper that started it
	peak, largest := result.Sampled.MemoryPeak, result.Usage.MaxRSS
	if largest != nil && *largest > inherited && (peak == nil || *largest > *peak) {
		return largest
	}
	return peak
}
