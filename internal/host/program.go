package host

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/internal/wire"
)

// ErrChecksum is matched by the error for a program that lacks the digest.
var ErrChecksum = errors.New("checksum does not match")

// verifiedProgram is a program that must be held until the launch is over.
type verifiedProgram struct {
	// Path and Pinned say how to execute it.
	Path   string
	Pinned wire.Program

	file *os.File
	dir  string // of the link through which it is executed
}

// checkProgram returns the error that executing c's program would surely give.
func checkProgram(ctx context.Context, c *config.Config) error {
	path := c.Path
	if !filepath.IsAbs(path) {
		path = cmp.Or(c.Dir, ".") + string(filepath.Separator) + path // Join would take ".." for a matter of spelling
	}
	if _, err := exec.LookPath(path); err != nil {
		cause := errors.Unwrap(err)
		return &fs.PathError{Op: "fork/exec", Path: c.Path, Err: cmp.Or(errors.Unwrap(cause), cause)}
	} else if c.SHA256 == nil {
		return nil
	}
	var v verifiedProgram
	defer func() { v.Close() }()
	return v.verify(ctx, c)
}

// verifyProgram checks c's program against its digest, and pins it. It may
// call makeDir for a private directory. Close the result even after an error.
func verifyProgram(ctx context.Context, c *config.Config, makeDir func() (string, error)) (v verifiedProgram, err error) {
	if err := v.verify(ctx, c); err != nil {
		return v, err
	}
	v.Path = c.Path
	if err := v.pin(makeDir); err != nil {
		return v, fmt.Errorf("hold the verified program: %w", err)
	}
	return v, nil
}

func (v *verifiedProgram) verify(ctx context.Context, c *config.Config) (err error) {
	want := c.SHA256
	if len(want) != sha256.Size {
		return fmt.Errorf("SHA256 has %d bytes, and a digest has %d: it must not be in hexadecimal", len(want), sha256.Size)
	}
	var got []byte
	if v.file, err = open(c); err == nil {
		got, err = digest(ctx, v.file)
	}
	switch {
	case err != nil:
		return fmt.Errorf("verify the program: %w", err)
	case !bytes.Equal(got, want):
		return fmt.Errorf("%w: %s has the SHA-256 digest %x, not %x", ErrChecksum, ProgramName(c.Path), got, want)
	}
	return nil
}

// Close lets go of the program.
func (v verifiedProgram) Close() {
	if v.file != nil {
		admitWriters(v.file)
		v.file.Close()
	}
	if v.dir != "" {
		_ = scratch.Remove(v.dir) // the supervisor tries again
	}
}

// ProgramName names the program at path in a message.
func ProgramName(path string) string { return printable.Escape(filepath.Base(path)) }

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
