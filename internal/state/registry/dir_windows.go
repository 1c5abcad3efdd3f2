package registry

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/windows"
)

// DefaultDir returns the calling user's state directory.
func DefaultDir() (string, error) {
	if dir := os.Getenv("CONTAIN_STATE_DIR"); dir != "" {
		return filepath.Abs(dir)
	}
	local, err := os.UserCacheDir()
	return filepath.Join(local, "contain"), err
}

func currentUser() (*windows.SID, error) {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return nil, err
	}
	return user.User.Sid, nil
}

// ours also accepts the administrators, who own what an elevated process makes.
func ours(descriptor *windows.SECURITY_DESCRIPTOR) bool {
	owner, _, ownerErr := descriptor.Owner()
	user, userErr := currentUser()
	return ownerErr == nil && userErr == nil && owner != nil &&
		(owner.Equals(user) || owner.IsWellKnown(windows.WinBuiltinAdministratorsSid))
}

func owned(dir string, _ fs.FileInfo) bool {
	descriptor, err := windows.GetNamedSecurityInfo(dir, windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	return err == nil && ours(descriptor)
}

func makePrivate(dir *os.Root) error {
	user, err := currentUser()
	if err != nil {
		return err
	}
	descriptor, err := windows.SecurityDescriptorFromString("D:P(A;OICI;FA;;;" + user.String() + ")")
	if err != nil {
		return err
	}
	// Setting the list visits every file beneath, so do not do it twice.
	present, err := windows.GetNamedSecurityInfo(dir.Name(), windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err == nil && strings.Replace(present.String(), "D:PAI", "D:P", 1) == descriptor.String() {
		return nil
	}
	list, _, err := descriptor.DACL()
	if err != nil {
		return err
	}
	return windows.SetNamedSecurityInfo(dir.Name(), windows.SE_FILE_OBJECT,
		windows.DACL_SECURITY_INFORMATION|windows.PROTECTED_DACL_SECURITY_INFORMATION, nil, nil, list, nil)
}

func tryLock(file *os.File, exclusive bool) (got bool, err error) {
	var flags uint32 = windows.LOCKFILE_FAIL_IMMEDIATELY
	if exclusive {
		flags |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	err = windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, new(windows.Overlapped))
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	} else if err != nil {
		return false, &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	return true, nil
}

// unlock closes file. That alone would release the lock only in its own time.
func unlock(file *os.File) {
	_ = windows.UnlockFileEx(windows.Handle(file.Fd()), 0, 1, 0, new(windows.Overlapped))
	file.Close()
}

// bootID is not needed here: a job's processes die with its supervisor.
func bootID() string { return "" }

func self() Holder { return Holder{} }

// CutOff reports false, as a pipe cannot be deleted.
func (Entry) CutOff() bool { return false }

func (Record) predatesInit() bool { return false }

func bootTime() time.Time { return time.Now().Add(-windows.DurationSinceBoot()) }
