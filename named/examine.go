package named

import (
	"context"

	"github.com/contain/contain/internal/state/registry"
)

// ExamineOptions says what [Examine] adds.
type ExamineOptions struct {
	// ShowArgs adds each process's command line, as does having started the workload with ShowArgs.
	ShowArgs bool
}

// Examine is [Inspect], and on Linux also says what each process is waiting for.
// That can take up to a second more.
func Examine(ctx context.Context, name string, options ExamineOptions) (Workload, error) {
	op := registry.Examine
	if options.ShowArgs {
		op = registry.ExamineArgs
	}
	return withEntry(name, func(entry registry.Entry) (Workload, error) { return describeBy(ctx, entry, op) })
}
