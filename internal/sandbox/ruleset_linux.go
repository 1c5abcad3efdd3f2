package sandbox

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sandbox/isolate"
	"github.com/contain/contain/internal/wire"
)

// Sets of Landlock rights.
const (
	listRight    = unix.LANDLOCK_ACCESS_FS_READ_DIR
	connectRight = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	readRights   = listRight | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_EXECUTE
	deviceRights = listRight | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	writeRights = readRights | deviceRights | connectRight | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO
	// These are all that apply to anything but a directory.
	fileRights = (readRights | deviceRights | connectRight) &^ listRight
	// No path is given the last two: nothing may make a device node.
	allRights = writeRights | unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
)

// landlockABI returns the version of Landlock that can be used, or 0.
func landlockABI() int {
	const signalScopeFixed = 1 << 1 // without it, a process cannot always signal its own threads
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	errata, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_ERRATA)
	if errno != 0 || errata&signalScopeFixed == 0 {
		return min(int(abi), abiScopes-1)
	}
	return int(abi)
}

// restrictions returns all that abi can restrict. The network is left to the
// namespace and the filter, which cover every protocol.
func restrictions(abi int) unix.LandlockRulesetAttr {
	all := unix.LandlockRulesetAttr{Handled_access_fs: allRights}
	for since, right := range map[int]uint64{
		abiRefer:       unix.LANDLOCK_ACCESS_FS_REFER,
		abiTruncate:    unix.LANDLOCK_ACCESS_FS_TRUNCATE,
		abiIoctl:       unix.LANDLOCK_ACCESS_FS_IOCTL_DEV,
		abiUnixSockets: connectRight,
	} {
		if abi < since {
			all.Handled_access_fs &^= right
		}
	}
	if abi >= abiScopes {
		all.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
	}
	return all
}

// addRuleset gives s a Landlock ruleset that allows the layout's openings.
func (l *layout) addRuleset(s *wire.Sandbox, abi int) error {
	attr := restrictions(abi)
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_create_ruleset", errno)
	}
	s.Ruleset, s.Handled = os.NewFile(fd, "landlock-ruleset"), attr.Handled_access_fs
	for _, o := range l.openings {
		rights := [...]uint64{readable: readRights, device: deviceRights, writable: writeRights}[o.access]
		if !o.dir {
			rights &= fileRights
		}
		if err := isolate.Allow(s, wire.Grant{Path: o.path, Access: rights}); err != nil {
			s.Ruleset.Close()
			return fmt.Errorf("building the Landlock ruleset: %w", err)
		}
	}
	return nil
}
