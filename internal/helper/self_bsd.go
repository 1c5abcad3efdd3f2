//go:build unix && !linux

package helper

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Executable returns the path of the running program. These systems can only
// run what that path names now, which after an upgrade is the new release.
func Executable() (string, error) { return os.Executable() }

func privileged() bool { return unix.Issetugid() }

func neededToLoad(name string) bool {
	return name == "LD_LIBRARY_PATH" ||
		(strings.HasPrefix(name, "DYLD_") && (strings.HasSuffix(name, "LIBRARY_PATH") || strings.HasSuffix(name, "FRAMEWORK_PATH")))
}
