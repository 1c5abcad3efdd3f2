//go:build !linux

package testbed

import "time"

func meter() (undo func()) { return func() {} }

func processorTime() time.Duration { return 0 }
