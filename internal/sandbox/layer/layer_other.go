//go:build !linux

package layer

import (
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

// Changes is never reached.
func (*Layer) Changes() ([]Change, error) { return nil, unsupported() }

// Contents is never reached.
func (*Layer) Contents(Change) (before, after []byte, err error) { return nil, nil, unsupported() }

// Apply is never reached.
func (*Layer) Apply() ([]Change, error) { return nil, unsupported() }

// Check is never reached.
func (*Layer) Check() error { return unsupported() }

// Accept is never reached.
func (*Layer) Accept() error { return unsupported() }

// Flush is never reached.
func (*Layer) Flush() error { return unsupported() }
