package supervisor

import (
	"io"

	"github.com/contain/contain/internal/supervisor/steps"
)

// maxSteps is how many commands a job runs at a time, if it has the descriptors.
const maxSteps = 1024

// openJob lets other commands be run inside a named workload. Until one is, that costs nothing.
func (w *workload) openJob() {
	n := &w.naming
	if n.config.Name == "" {
		return
	}
	n.job = &steps.Job{
		Start: w.plan, Tree: w.tree, Live: w.live, Log: io.Discard, Watch: watchLeasePID,
		Limit: min(max(n.spare/4/steps.Descriptors, 1), maxSteps),
	}
	if n.log != nil {
		n.job.Log = n.log.stored
	}
	if w.plan.Empty {
		go n.job.Warm()
	}
}
