//go:build !linux

package waits

import (
	"time"

	"github.com/contain/contain/report"
)

// search finds nothing: only Linux shows what a process waits for.
func search([]report.Process, Query, time.Time, func(int, *report.Wait)) {}
