package scratch

import (
	"errors"
	"io/fs"
	"os"
)

// Unlink removes link if it is a symbolic link to dir. Anything else at that
// path is somebody else's.
func Unlink(link, dir string) error {
	if target, _ := os.Readlink(link); target != dir {
		return nil
	}
	if err := os.Remove(link); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
