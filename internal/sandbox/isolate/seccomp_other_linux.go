//go:build !(amd64 || arm64 || riscv64 || loong64)

package isolate

import (
	"errors"
	"runtime"
)

// CheckSeccomp reports why a [wire.Filter] cannot be installed. The other
// architectures reach sockets through socketcall(2), whose arguments no filter
// can see, or lay out arguments differently.
func CheckSeccomp() error { return errors.New("there is no seccomp filter for " + runtime.GOARCH) }

func (filter) install(bool) error { return CheckSeccomp() }
