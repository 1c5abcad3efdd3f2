package host

import (
	"context"
	"os"

	"github.com/contain/contain/internal/sys/relay"
)

// descriptorNamed recognises the Unix names of the standard streams, for which
// Windows has none of its own.
func descriptorNamed(name string) (fd int, ok bool) {
	switch name {
	case "/dev/stdout", "/dev/fd/1":
		return 1, true
	case "/dev/stderr", "/dev/fd/2":
		return 2, true
	}
	return 0, false
}

func checkWritable(int) error { return nil }

func (*run) openInPlace(_ context.Context, name string) (*os.File, error) {
	switch fd, _ := descriptorNamed(name); fd {
	case 1:
		return relay.Duplicate(os.Stdout)
	case 2:
		return relay.Duplicate(os.Stderr)
	}
	// Host and supervisor share one position in the file, so neither overwrites the other.
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
}
