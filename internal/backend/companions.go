package backend

import (
	"context"
	"slices"
	"time"

	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// AwaitCompanions returns their last findings about a tree that has ended. It waits
// while they pass on what that left with them. Once ctx is done, they give it up.
func AwaitCompanions(ctx context.Context, tree Accompanied) (all []wire.Findings, lost error) {
	const shortest, longest = 200 * time.Microsecond, 50 * time.Millisecond
	for pause := shortest; ; pause = min(2*pause, longest) {
		all, lost = tree.Findings(wire.Brief{Finish: true, Cut: ctx.Err() != nil})
		if !slices.ContainsFunc(all, func(f wire.Findings) bool { return f.Pending }) {
			return all, lost
		}
		time.Sleep(pause)
	}
}

// LastBytesPatience is how much longer to wait for companions once there is a cause for stopping.
func LastBytesPatience(cause report.Reason) time.Duration {
	if wire.TimedOut(cause) {
		return 500 * time.Millisecond // as for a slow reader of the output
	}
	return 2 * time.Second
}
