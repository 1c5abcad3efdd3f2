package host

import (
	"context"
	"errors"
	"time"

	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/report"
)

// answerPatience is how long the supervisor of a named workload has to answer.
const answerPatience = 10 * time.Second

// Recipe returns what the host of a running workload left with its supervisor, for a restart.
func Recipe(ctx context.Context, name string) (string, error) {
	response, err := ask(ctx, name, registry.Recipe)
	return response.Recipe, err
}

// Interim returns the report of a running workload as it stands. Its leftovers are
// all of its processes, and its reason is empty unless its ending has begun.
func Interim(ctx context.Context, name string) (*report.Report, error) {
	response, err := ask(ctx, name, registry.Interim)
	if err != nil {
		return nil, err
	}
	s := response.Snapshot
	if s == nil || s.Report == nil {
		return nil, errors.New(name + ": it has just ended")
	}
	s.Report.Leftovers, s.Report.LeftoverCount = s.Members, len(s.Members)
	return s.Report, nil
}

func ask(ctx context.Context, name string, op registry.Op) (response registry.Response, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerPatience, registry.ErrSilent)
	defer cancel()
	err = registry.With(name, func(entry registry.Entry) (err error) {
		response, err = entry.Call(ctx, op)
		return err
	})
	return response, err
}
