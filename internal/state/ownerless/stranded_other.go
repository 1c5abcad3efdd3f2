//go:build !linux

package ownerless

import "context"

// Stranded finds nothing where another process's descriptors cannot be listed.
func Stranded(context.Context, string, bool) ([]string, error) { return nil, nil }
