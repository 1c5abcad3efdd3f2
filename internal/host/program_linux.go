package host

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/wire"
)

// holdOffWriters takes a read lease on file, so that it cannot be rewritten in
// place between the check and the exec; from then on the kernel refuses writers
// itself. Only the file's owner and root can have one, and not on every file system.
func holdOffWriters(file *os.File) error {
	fd := file.Fd()
	if _, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		if errors.Is(err, unix.EAGAIN) && !isRemote(fd) { // someone has it open for writing
			return &fs.PathError{Op: "open", Path: file.Name(), Err: unix.ETXTBSY}
		}
		return nil
	}
	_, _ = unix.FcntlInt(fd, unix.F_SETOWN, 0) // or a writer would bring the host a SIGIO
	return nil
}

// admitWriters ends the lease. Closing would not, since the leader may have a copy of the descriptor.
func admitWriters(file *os.File) { _, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) }

// isRemote reports whether a file's leases are for a server to give, which may just decline.
func isRemote(fd uintptr) bool {
	var system unix.Statfs_t
	_ = unix.Fstatfs(int(fd), &system) // a failure counts as local, which is the stricter
	kind := uint32(system.Type)
	return kind == unix.NFS_SUPER_MAGIC || kind == unix.CIFS_SUPER_MAGIC || kind == unix.SMB2_SUPER_MAGIC
}

// pin has the supervisor execute the file, whatever becomes of its path. A
// script is left alone: its interpreter opens it by name, and under any name but
// its own it would not find what lies beside it.
func (v *verifiedProgram) pin(makeDir func() (string, error)) (err error) {
	const elfMagic = "\x7fELF"
	head := make([]byte, len(elfMagic))
	if n, _ := v.file.ReadAt(head, 0); string(head[:n]) != elfMagic {
		return nil
	}
	// The workload's own directory will not do, because others may write to that.
	if v.dir, err = makeDir(); err != nil {
		return err
	}
	v.Pinned = wire.Program{File: v.file, Link: filepath.Join(v.dir, filepath.Base(v.Path))}
	return os.Chmod(v.dir, 0o711) // for a leader with a Credential
}
