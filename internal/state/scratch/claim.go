package scratch

import (
	"cmp"
	"errors"
	"io/fs"
	"os"

	"github.com/contain/contain/internal/backend/native"
	"github.com/contain/contain/internal/wire"
)

// Disclaim removes what was claimed for a workload that has ended or never began.
func Disclaim(claims []wire.Claim) (err error) {
	for _, claim := range claims {
		if claim.Cgroup != "" {
			err = cmp.Or(err, native.RemoveCgroup(claim.Cgroup))
		}
		if claim.TempDir != "" {
			err = cmp.Or(err, unlink(claim.Link, claim.TempDir), Remove(claim.TempDir))
		}
	}
	return err
}

// unlink removes link if it is a symbolic link to dir. Anything else at that
// path is somebody else's.
func unlink(link, dir string) error {
	if target, _ := os.Readlink(link); target != dir {
		return nil
	}
	if err := os.Remove(link); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
