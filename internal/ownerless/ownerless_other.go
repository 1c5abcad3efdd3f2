//go:build !linux

package ownerless

import "context"

// End has nothing to do where there are no cgroups.
func End(context.Context, string) error { return nil }

// Sweep has nothing to find where there are no cgroups.
func Sweep(context.Context, string, bool) ([]Cgroup, error) { return nil, nil }
