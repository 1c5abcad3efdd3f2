//go:build !linux

package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/contain/contain/internal/wire"
)

// There are no sandboxes here, and no way into a workload.

func checkClient(connection, bool) error { return nil }

func checkServer(io.Closer) error { return nil }

func (*Claim) handOver(connection, Request) {}

// Replace is refused on this system.
func (Entry) Replace(context.Context, string) (*os.File, error) { return nil, errors.ErrUnsupported }

// Enter is refused on this system.
func (Entry) Enter(context.Context) (*wire.Host, error) {
	return nil, fmt.Errorf("running a command inside a workload needs Linux: %w", errors.ErrUnsupported)
}
