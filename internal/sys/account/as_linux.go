package account

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// acting keeps one call of As from taking another's change to the dumpable flag for the process's own.
var acting sync.Mutex

// As calls f on a thread that opens and makes files as the user that sys names. So a link that
// the user has planted leads nowhere that the user could not go. access(2) is the exception,
// without AT_EACCESS. If sys names no user, or the caller is not root, As just calls f.
func As(sys *syscall.SysProcAttr, f func() error) error {
	if sys == nil || sys.Credential == nil || sys.Credential.Uid == 0 || os.Geteuid() != 0 {
		return f()
	}
	c := sys.Credential
	own, err := unix.Getgroups()
	if err != nil {
		return err
	}
	groups := own
	if !c.NoSetGroups {
		groups = make([]int, len(c.Groups))
		for i, gid := range c.Groups {
			groups[i] = int(gid)
		}
	}
	acting.Lock()
	defer acting.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// The kernel clears this flag, for the whole process, at each change of a thread's IDs.
	if dumpable, _ := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0); dumpable == 1 {
		defer unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0) //nolint:errcheck // 1 is always accepted
	}
	defer setThread(0, os.Getegid(), own) //nolint:errcheck // what could be changed can be changed back
	if err := setThread(int(c.Uid), int(c.Gid), groups); err != nil {
		return fmt.Errorf("act as user %d: %w", c.Uid, err)
	}
	return f()
}

// setThread changes the calling thread alone, which package syscall's functions would not.
func setThread(uid, gid int, groups []int) error {
	err := unix.Setgroups(groups)
	_, _ = unix.SetfsgidRetGid(gid) // neither call reports a failure, so each is asked again
	_, _ = unix.SetfsuidRetUid(uid)
	nowGID, _ := unix.SetfsgidRetGid(-1)
	nowUID, _ := unix.SetfsuidRetUid(-1)
	if err == nil && (nowUID != uid || nowGID != gid) {
		return unix.EPERM
	}
	return err
}

// ChoosesUser reports whether sys names a user, for whom paths and IDs mean what they do for the caller.
func ChoosesUser(sys *syscall.SysProcAttr) bool {
	return sys != nil && sys.Credential != nil && sys.Chroot == "" && sys.Cloneflags|sys.Unshareflags == 0
}

// CheckEnter returns the reason why the user that sys names cannot enter dir, if there is one.
func CheckEnter(sys *syscall.SysProcAttr, dir string) error {
	if !ChoosesUser(sys) {
		return nil
	}
	return As(sys, func() error {
		var stat unix.Stat_t
		if err := unix.Stat(dir+"/.", &stat); err != nil { // the dot takes permission to enter
			return &fs.PathError{Op: "chdir", Path: dir, Err: fmt.Errorf("as user %d: %w", sys.Credential.Uid, err)}
		}
		return nil
	})
}
