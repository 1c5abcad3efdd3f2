//go:build unix

package registry

import (
	"os"
	"syscall"
)

// maxAddress is the longest path that a socket's address holds: 103 bytes on macOS.
const maxAddress = len(syscall.RawSockaddrUnix{}.Path) - 1

// socketPath returns a path to the control socket in dir that fits an address.
// If need be it leads through a symbolic link, which lasts until done is called.
func socketPath(dir string) (path string, done func(), err error) {
	if path = dir + "/" + controlFile; len(path) <= maxAddress {
		return path, func() {}, nil
	}
	private, err := os.MkdirTemp("/tmp", "contain-") // $TMPDIR may be as long itself
	if err != nil {
		return "", nil, err
	}
	link := private + "/d"
	done = func() {
		_ = os.Remove(link)
		_ = os.Remove(private)
	}
	if err := os.Symlink(dir, link); err != nil {
		done()
		return "", nil, err
	}
	return link + "/" + controlFile, done, nil
}
