package backend

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"

	"github.com/contain/contain/internal/sandbox/isolate"
	"github.com/contain/contain/internal/wire"
)

// pin returns the path and attributes that execute the file in start.Program.
//
// That path is a link to the file's descriptor in /proc. Executing the descriptor
// directly would name the process after its number.
func pin(start *wire.Start, attr *syscall.ProcAttr) (string, *syscall.ProcAttr, error) {
	file, link := start.Program.File, start.Program.Link
	self, err := os.Readlink("/proc/self")
	if err != nil {
		return "", nil, fmt.Errorf("executing a verified program needs /proc: %w", err)
	}
	path, target := link, "/proc/"+self+"/fd/"+strconv.Itoa(int(file.Fd()))
	if plan := start.Isolation.Plan; plan != nil || start.Namespaces != nil || !seesOurDescriptors(attr.Sys) {
		fd, own := len(attr.Files), *attr
		own.Files = append(slices.Clip(attr.Files), file.Fd())
		attr, target = &own, "/proc/self/fd/"+strconv.Itoa(fd)
		if plan != nil {
			path = isolate.Pin(plan, start.Path, fd, link, target)
		}
	}
	if err := os.Remove(link); err != nil && !errors.Is(err, os.ErrNotExist) { // made for another back end
		return "", nil, err
	}
	return path, attr, os.Symlink(target, link)
}

// seesOurDescriptors reports whether a child may look into this process's part
// of /proc. One that may not has to inherit the descriptor, and so keeps it.
func seesOurDescriptors(sys *syscall.SysProcAttr) bool {
	dumpable, _, _ := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_DUMPABLE, 0, 0)
	return dumpable == 1 && sys.Credential == nil && sys.Cloneflags|sys.Unshareflags == 0
}
