//go:build !linux

package layer

import (
	"context"
	"errors"
	"fmt"
	"os"
)

// A Layer cannot be had on this system.
type Layer struct{}

func unsupported() error { return fmt.Errorf("overlays need Linux: %w", errors.ErrUnsupported) }

// Names fails.
func Names() ([]string, error) { return nil, unsupported() }

// Open fails.
func Open(string) (*Layer, error) { return nil, unsupported() }

// Discard fails.
func Discard(string) error { return unsupported() }

// Unlock has no lock to be given.
func Unlock(*os.File) {}

// Close is never reached.
func (*Layer) Close() {}

// Refresh has no layer to be given.
func Refresh(context.Context, string) error { return nil }

// Remember has no layer to be given.
func Remember(string) {}

// Dir is never reached.
func (*Layer) Dir() string { return "" }

// Live is never reached.
func (*Layer) Live() bool { return false }

// Refresh is never reached.
func (*Layer) Refresh() error { return unsupported() }

// Remember is never reached.
func (*Layer) Remember() error { return unsupported() }

// Describe is never reached.
func (*Layer) Describe([]Change) {}

// Commits is never reached.
func (*Layer) Commits([]Change) ([]Commit, error) { return nil, unsupported() }

// Changes is never reached.
func (*Layer) Changes(...string) ([]Change, error) { return nil, unsupported() }

// Contents is never reached.
func (*Layer) Contents(Change) (before, after []byte, err error) { return nil, nil, unsupported() }

// Apply is never reached.
func (*Layer) Apply(...string) ([]Change, error) { return nil, unsupported() }

// Check is never reached.
func (*Layer) Check() error { return unsupported() }

// Accept is never reached.
func (*Layer) Accept() error { return unsupported() }

// Flush is never reached.
func (*Layer) Flush() error { return unsupported() }
