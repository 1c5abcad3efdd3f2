package sandbox

import (
	"fmt"
	"os"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
)

// Sets of Landlock rights.
const (
	readRights   = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	deviceRights = ll.AccessFSReadFile | ll.AccessFSReadDir | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev
	// Nothing may make a device node.
	writeRights = readRights | deviceRights | ll.AccessFSRemoveDir | ll.AccessFSRemoveFile | ll.AccessFSMakeDir |
		ll.AccessFSMakeReg | ll.AccessFSMakeSock | ll.AccessFSMakeFifo | ll.AccessFSMakeSym | ll.AccessFSRefer | ll.AccessFSResolveUnix
	// These are all that apply to anything but a directory.
	fileRights = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev | ll.AccessFSResolveUnix
)

// landlockConfig returns exactly what abi supports. Best-effort mode could
// enforce less than was decided, and not say so. The network is left to the
// namespace and the filter, which cover every protocol.
func landlockConfig(abi int) landlock.Config {
	var newest landlock.Config
	switch {
	case abi >= abiUnixSockets:
		newest = landlock.V9
	case abi >= abiScopes:
		newest = landlock.V6
	case abi >= abiIoctl:
		newest = landlock.V5
	case abi >= abiTruncate:
		newest = landlock.V3
	case abi >= abiRefer:
		newest = landlock.V2
	default:
		newest = landlock.V1
	}
	return landlock.Config{HandledAccessFS: newest.HandledAccessFS, Scoped: newest.Scoped}
}

func (l *layout) ruleset(config landlock.Config) (*os.File, error) {
	var rules []landlock.Rule
	for _, o := range l.openings {
		rights := [...]landlock.AccessFSSet{readable: readRights, device: deviceRights, writable: writeRights}[o.access]
		if !o.dir {
			rights &= fileRights
		}
		rules = append(rules, landlock.PathAccess(rights&config.HandledAccessFS, o.path))
	}
	fd, _, err := config.NewRulesetFD(rules...)
	if err != nil {
		return nil, fmt.Errorf("building the Landlock ruleset: %w", err)
	}
	return os.NewFile(uintptr(fd), "landlock-ruleset"), nil
}
