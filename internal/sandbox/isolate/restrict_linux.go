package isolate

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/wire"
)

// A filter is the seccomp program for a [wire.Filter].
type filter wire.Filter

// restrict leaves the calling thread with just what the leader is to have.
// The descriptors in passed are the workload's.
func restrict(o *wire.Order, passed []int) error {
	s := o.Plan.Sandbox
	if s == nil {
		if err := assume(o.Credential); err != nil || !o.UserNamespace {
			return err
		}
		return dropCapabilities()
	}
	if err := completeRuleset(s, passed); err != nil {
		return err
	}
	if err := proc.MarkSandboxed(); err != nil {
		return err
	}
	emptyBoundingSet()
	if err := assume(o.Credential); err != nil {
		return err
	}
	if err := dropCapabilities(); err != nil {
		return err
	}
	if err := os.Chdir(s.Dir); err != nil {
		return fmt.Errorf("entering the sandbox, which has no capabilities: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl(PR_SET_NO_NEW_PRIVS)", err)
	}
	if s.Ruleset != nil {
		if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, s.Ruleset.Fd(), 0, 0); errno != 0 {
			return os.NewSyscallError("landlock_restrict_self", errno)
		}
		s.Ruleset.Close()
	}
	if !s.Filter.Enabled {
		return nil
	}
	if err := filter(s.Filter).install(o.Plan.PIDNamespace); err != nil {
		return err
	}
	return showCalls(s.Watched)
}

func assume(c *syscall.Credential) error {
	if c == nil {
		return nil
	}
	if !c.NoSetGroups {
		groups := make([]int, len(c.Groups))
		for i, gid := range c.Groups {
			groups[i] = int(gid)
		}
		if err := syscall.Setgroups(groups); err != nil {
			return os.NewSyscallError("setgroups", err)
		}
	}
	if err := syscall.Setgid(int(c.Gid)); err != nil {
		return os.NewSyscallError("setgid", err)
	}
	return os.NewSyscallError("setuid", syscall.Setuid(int(c.Uid)))
}

// completeRuleset adds the rules that the host could not.
func completeRuleset(s *wire.Sandbox, passed []int) error {
	if s.Ruleset == nil {
		return nil
	}
	for _, grant := range s.Grants {
		if err := Allow(s, grant); err != nil {
			return err
		}
	}
	// Opening /dev/stdout opens the file behind it anew. Allow as much as the
	// descriptor does. Pipes and sockets take no rule and need none.
	for _, fd := range passed {
		if access := reopenAccess(fd); access != 0 && descriptor.Inheritable(fd) {
			if err := addRule(s, fd, access); err != nil && !errors.Is(err, unix.EBADFD) {
				return fmt.Errorf("allowing descriptor %d: %w", fd, err)
			}
		}
	}
	return nil
}

// Allow adds a rule to the sandbox's ruleset.
func Allow(s *wire.Sandbox, grant wire.Grant) error {
	fd, err := unix.Open(grant.Path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil {
		err = addRule(s, fd, grant.Access)
		unix.Close(fd)
	}
	if err != nil {
		return &os.PathError{Op: "allow", Path: grant.Path, Err: err}
	}
	return nil
}

func reopenAccess(fd int) (access uint64) {
	var stat unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_PATH != 0 || unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return 0
	}
	if flags&unix.O_ACCMODE != unix.O_WRONLY {
		access |= unix.LANDLOCK_ACCESS_FS_READ_FILE
	}
	if flags&unix.O_ACCMODE != unix.O_RDONLY {
		access |= unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	return access | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
}

func addRule(s *wire.Sandbox, fd int, access uint64) error {
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access & s.Handled, Parent_fd: int32(fd)}
	if rule.Allowed_access == 0 {
		return nil
	}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE,
		s.Ruleset.Fd(), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// capable reports whether the calling thread has every one of the capabilities,
// and would pass them on to the helper, as only root does.
func capable(capabilities []uintptr) bool {
	var sets [2]unix.CapUserData
	if os.Geteuid() != 0 || unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil {
		return false
	}
	for _, c := range capabilities {
		if sets[c/32].Effective&(1<<(c%32)) == 0 {
			return false
		}
	}
	return true
}

// emptyBoundingSet keeps root from regaining capabilities by exec. Where that is
// not permitted, no_new_privs does the same.
func emptyBoundingSet() {
	var capability uintptr
	for unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) == nil {
		capability++
	}
}

// dropCapabilities empties the thread's sets, and with them the ambient one.
func dropCapabilities() error {
	var none [2]unix.CapUserData
	return os.NewSyscallError("capset", unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
}
