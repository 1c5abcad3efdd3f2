package main

import (
	"fmt"
	"slices"

	"github.com/contain/contain"
	"github.com/contain/contain/report"
)

// maxWaitLines is how many processes have their waits printed.
const maxWaitLines = 8

// withWaits returns the lines to print about an ending: what its processes were
// waiting for, and then line. Mere sleep is no hang, and gets no line of its own.
func withWaits(result *contain.Result, line string) []string {
	waits := result.Waits()
	stuck := slices.ContainsFunc(result.Tree, func(p report.Process) bool {
		asleep := p.WaitsFor != nil && p.WaitsFor.Kind == report.WaitTimer
		return !asleep && len(contain.Result{Tree: []report.Process{p}}.Waits()) > 0
	})
	switch {
	case len(waits) == 0:
		return []string{line}
	case !stuck:
		return []string{line + "; " + waits[0]}
	case len(waits) > maxWaitLines:
		waits = append(waits[:maxWaitLines], fmt.Sprintf("%d more were waiting; --report lists them", len(waits)-maxWaitLines))
	}
	return append(waits, line)
}
