//go:build !linux

package ownerless

import (
	"context"

	"github.com/contain/contain/internal/wire"
)

func endCgroup(context.Context, string) error { return errNoCgroup }

// Sweep has nothing to find where there are no cgroups.
func Sweep(context.Context, string, bool) ([]Cgroup, error) { return nil, nil }

// NoteTempDirs has no cgroup to leave a note with.
func NoteTempDirs(string, []wire.Claim) {}

// Stranded finds nothing where another process's descriptors cannot be listed.
func Stranded(context.Context, string, bool) ([]string, error) { return nil, nil }
