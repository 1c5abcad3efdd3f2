package headstart

import "syscall"

// Darwin cannot make descriptors close-on-exec from birth, so forks must wait.

func pipe() (ends [2]int, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := syscall.Pipe(ends[:]); err != nil {
		return ends, err
	}
	for _, fd := range ends {
		syscall.CloseOnExec(fd)
		_ = syscall.SetNonblock(fd, true) // cannot fail on an open descriptor
	}
	return ends, nil
}

func socketPair() ([2]int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return ends, err
	}
	for _, fd := range ends {
		syscall.CloseOnExec(fd)
		_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_NOSIGPIPE, 1) // the runtime ignores the signal anyway
	}
	return ends, nil
}
