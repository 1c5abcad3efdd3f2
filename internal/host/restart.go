package host

import (
	"context"
	"fmt"
	"time"

	"github.com/contain/contain/internal/state/registry"
)

// Recipe returns what the host of a running workload left with its supervisor, for a restart.
func Recipe(ctx context.Context, name string) (recipe string, err error) {
	if err := registry.CheckName(name); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, 10*time.Second, errSilent)
	defer cancel()
	err = withNamed(name, func(entry registry.Entry) error {
		response, err := entry.Call(ctx, registry.Recipe)
		recipe = response.Recipe
		return err
	})
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return recipe, nil
}
