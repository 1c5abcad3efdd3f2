//go:build !linux

package host

import (
	"context"

	"github.com/contain/contain/internal/wire"
)

// adoptThroughManager has nothing to try on a system that adopts no process.
func (*plan) adoptThroughManager(_ context.Context, err error) (wire.Started, error) {
	return wire.Started{}, err
}
