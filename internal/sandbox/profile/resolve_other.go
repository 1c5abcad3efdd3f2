//go:build !linux

package profile

import (
	"errors"
	"fmt"

	"github.com/contain/contain/internal/sys/account"
)

// Resolve reports that this system has no sandbox.
func Resolve(_, _ string, _, _ []string, _ *account.Account, _ Means) (*Settings, error) {
	return nil, fmt.Errorf("a profile needs Linux: %w", errors.ErrUnsupported)
}
