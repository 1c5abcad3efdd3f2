package named

import (
	"context"

	"github.com/contain/contain/internal/state/registry"
)

// No signal stops a supervisor here, and its pipe cannot be deleted.

func keepAwake(context.Context, registry.Entry) {}

func stopBySignal(registry.Entry) bool { return false }

func force(_ context.Context, _ registry.Entry, silence error) error { return silence }
