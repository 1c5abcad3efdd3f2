//go:build !linux

package profile

import (
	"errors"
	"fmt"
)

// Resolve reports that this system has no sandbox.
func Resolve(_, _ string, _, _ []string) (*Settings, error) {
	return nil, fmt.Errorf("a profile needs Linux: %w", errors.ErrUnsupported)
}
