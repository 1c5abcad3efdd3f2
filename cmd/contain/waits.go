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
// waiting for, and then line.
func withWaits(result *contain.Result, line string) []string {
	causes := likelyCauses(result)
	if waits := result.Waits(); causes == nil && len(waits) > 0 {
		line += "; " + waits[0]
	}
	return append(causes, line)
}

// likelyCauses has a line for each wait, unless all are mere sleep, which is no hang.
func likelyCauses(result *contain.Result) []string {
	awake := slices.DeleteFunc(slices.Clone(result.Tree), func(p report.Process) bool {
		return p.WaitsFor != nil && p.WaitsFor.Kind == report.WaitTimer
	})
	if len(contain.Result{Tree: awake}.Waits()) == 0 {
		return nil
	}
	waits := result.Waits()
	if len(waits) > maxWaitLines {
		waits = append(waits[:maxWaitLines], fmt.Sprintf("%d more were waiting; --report lists them", len(waits)-maxWaitLines))
	}
	return waits
}
