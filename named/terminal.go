package named

import (
	"context"
	"slices"

	"github.com/contain/contain/internal/state/registry"
)

// Type types keys into the terminal of a workload that was detached with one. Its echo
// and all its other output are in the log. With no keys, Type only checks that it could.
func Type(ctx context.Context, name string, keys []byte) error {
	const most = 1 << 10 // in one request
	parts := slices.Collect(slices.Chunk(keys, most))
	if len(parts) == 0 {
		parts = append(parts, nil)
	}
	return registry.With(name, func(entry registry.Entry) error {
		for _, part := range parts {
			if _, err := entry.Send(ctx, registry.Request{Op: registry.Terminal, Keys: part}); err != nil {
				return err
			}
		}
		return nil
	})
}

// Resize sets the size of such a terminal.
func Resize(ctx context.Context, name string, rows, columns uint16) error {
	return registry.With(name, func(entry registry.Entry) error {
		_, err := entry.Send(ctx, registry.Request{Op: registry.Terminal, Rows: rows, Columns: columns})
		return err
	})
}
