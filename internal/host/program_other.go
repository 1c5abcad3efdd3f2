//go:build unix && !linux

package host

import (
	"os"
)

// These systems give Go no way to execute an open file, or to keep its writers away.

func holdOffWriters(*os.File) error { return nil }

func admitWriters(*os.File) {}

func (*verifiedProgram) pin(func() (string, error)) error { return nil }
