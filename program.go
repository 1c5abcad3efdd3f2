package contain

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// ErrChecksum is the error of a Start whose program lacks the digest in [Cmd.SHA256].
var ErrChecksum = errors.New("checksum does not match")

// planProgram verifies the program and, where the system allows, has the very
// file that it read executed.
func (r *run) planProgram() error {
	want := r.cmd.SHA256
	if want == nil {
		return nil
	}
	if len(want) != sha256.Size {
		return fmt.Errorf("SHA256 has %d bytes, and a digest has %d: it must not be in hexadecimal", len(want), sha256.Size)
	}
	file, err := r.openProgram()
	if err != nil {
		return fmt.Errorf("verify the program: %w", err)
	}
	got, err := digest(r.context(), file)
	switch {
	case r.context().Err() != nil:
		return r.contextErr()
	case err != nil:
		return fmt.Errorf("verify the program: %w", err)
	case !bytes.Equal(got, want):
		return fmt.Errorf("%w: %s has the SHA-256 digest %x, not %x", ErrChecksum, r.cmd.program(), got, want)
	}
	if err := r.pinProgram(file); err != nil {
		return fmt.Errorf("hold the verified program: %w", err)
	}
	return nil
}

// digest reads a file to its end, unless ctx is done first.
func digest(ctx context.Context, file *os.File) ([]byte, error) {
	const chunk = 4 << 20
	if info, err := file.Stat(); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: file.Name(), Err: errors.New("not a regular file")}
	}
	hash := sha256.New()
	for ctx.Err() == nil {
		if _, err := io.CopyN(hash, file, chunk); errors.Is(err, io.EOF) {
			return hash.Sum(nil), nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}
