package registry

import (
	"time"

	"golang.org/x/sys/windows"
)

func self() Holder { return Holder{} }

// CutOff reports false, as a pipe cannot be deleted.
func (Entry) CutOff() bool { return false }

func (Record) predatesInit() bool { return false }

func bootTime() time.Time { return time.Now().Add(-windows.DurationSinceBoot()) }
