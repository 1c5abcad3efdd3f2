//go:build unix && !linux

package program

import (
	"os"

	"github.com/contain/contain/internal/wire"
)

// These systems give Go no way to execute an open file, or to keep its writers away.

func holdOffWriters(*os.File) error { return nil }

func admitWriters(*os.File) {}

func (*Verified) pin(*wire.Start, func() (string, error)) error { return nil }
