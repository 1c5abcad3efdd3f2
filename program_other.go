//go:build unix && !linux

package contain

import "os"

// These systems give Go no way to execute an open file, or to keep its writers away.

func holdOffWriters(*os.File) (release func(), err error) { return func() {}, nil }

func (*run) pinProgram(*os.File) error { return nil }
