package registry

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/contain/contain/internal/sys/procfs"
)

// shortPath names an open directory briefly enough for a socket's address.
func shortPath(dir *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(dir.Fd())) }

func bootID() string {
	id, _ := procfs.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id))
}

func bootTime() time.Time {
	var info syscall.Sysinfo_t
	if syscall.Sysinfo(&info) != nil {
		return time.Time{}
	}
	return time.Now().Add(-time.Duration(info.Uptime) * time.Second)
}
