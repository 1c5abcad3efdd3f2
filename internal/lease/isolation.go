package lease

import (
	"github.com/contain/contain/internal/isolate"
	"github.com/contain/contain/report"
)

// Isolation is a workload's sandbox or PID namespace.
type Isolation struct {
	Plan        *isolate.Plan   // nil for neither
	Protections *report.Sandbox // for the report, which the supervisor may have to write alone
}
