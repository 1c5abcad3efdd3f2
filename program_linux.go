package contain

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/scratch"
)

// holdOffWriters takes a read lease on file, so that it cannot be rewritten in
// place between the check and the exec; from then on the kernel refuses writers
// itself. Only the file's owner and root can have one, and not on every file system.
func holdOffWriters(file *os.File) (release func(), err error) {
	fd := file.Fd()
	if _, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		if errors.Is(err, unix.EAGAIN) && !isRemote(fd) { // someone has it open for writing
			return func() {}, &fs.PathError{Op: "open", Path: file.Name(), Err: unix.ETXTBSY}
		}
		return func() {}, nil
	}
	_, _ = unix.FcntlInt(fd, unix.F_SETOWN, 0) // or a writer would bring the host a SIGIO
	// Closing would not do, since the leader may have a copy of the descriptor.
	return func() { _, _ = unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_UNLCK) }, nil
}

// isRemote reports whether a file's leases are for a server to give, which may just decline.
func isRemote(fd uintptr) bool {
	var system unix.Statfs_t
	_ = unix.Fstatfs(int(fd), &system) // a failure counts as local, which is the stricter
	kind := uint32(system.Type)
	return kind == unix.NFS_SUPER_MAGIC || kind == unix.CIFS_SUPER_MAGIC || kind == unix.SMB2_SUPER_MAGIC
}

// pinProgram has the supervisor execute file, whatever becomes of its path. A
// script is left alone: its interpreter opens it by name, and under any name but
// its own it would not find what lies beside it.
func (r *run) pinProgram(file *os.File) error {
	const elfMagic = "\x7fELF"
	head := make([]byte, len(elfMagic))
	if n, _ := file.ReadAt(head, 0); string(head[:n]) != elfMagic {
		return nil
	}
	// The workload's own directory will not do, because others may write to that.
	dir, err := r.makeScratchDir()
	if err != nil {
		return err
	}
	r.afterLaunch = append(r.afterLaunch, func() { _ = scratch.Remove(dir) }) // the supervisor tries again
	r.start.Program = lease.Program{File: file, Link: filepath.Join(dir, filepath.Base(r.cmd.Path))}
	return os.Chmod(dir, 0o711) // for a leader with a Credential
}
