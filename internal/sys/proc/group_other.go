//go:build unix && !darwin

package proc

import (
	"errors"
	"os"
	"syscall"
)

// SignalGroup sends sig to a process group.
func SignalGroup(group int, sig syscall.Signal) error {
	if group <= 1 { // kill(2) gives those numbers wider meanings
		return syscall.EINVAL
	}
	return done(syscall.Kill(-group, sig))
}

func done(err error) error {
	if errors.Is(err, syscall.ESRCH) || errors.Is(err, syscall.ENOENT) {
		return os.ErrProcessDone
	}
	return err
}
