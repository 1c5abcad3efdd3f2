//go:build unix && !linux

package ready

import "golang.org/x/sys/unix"

// Here the socket is always in a private directory, so every sender is trusted.

func identifySenders(int) error { return nil }

func receive(fd int, message []byte) (n, sender int, err error) {
	n, err = unix.Read(fd, message)
	return n, 0, err
}
