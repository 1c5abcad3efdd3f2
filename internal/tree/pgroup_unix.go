//go:build unix

package tree

import (
	"errors"
	"syscall"

	"github.com/contain/contain/internal/lease"
)

func startProcessGroup(*lease.Start, *syscall.ProcAttr) (Tree, error) {
	return nil, errors.ErrUnsupported
}

func rescueProcessGroup(lease.Site, lease.Started) Remains { return Remains{} }
