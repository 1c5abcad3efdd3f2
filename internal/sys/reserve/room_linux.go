package reserve

import (
	"bytes"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
)

// plenty is more tasks than a workload can start within [delay].
const plenty = 1000

// Roomy reports whether every limit on this process's threads is known to be far off.
func Roomy() bool {
	// No user and no cgroup has more tasks than the whole machine.
	load, _ := procfs.ReadFile("/proc/loadavg")
	_, after, _ := bytes.Cut(load, []byte("/"))
	tasks := procfs.Numbers(after)
	var limit unix.Rlimit
	if len(tasks) == 0 || unix.Getrlimit(unix.RLIMIT_NPROC, &limit) != nil || limit.Cur < uint64(tasks[0]+plenty) {
		return false
	}
	top, group, ok := pidsHierarchy()
	for ; ok && group != "/"; group = path.Dir(group) {
		text, _ := procfs.ReadFile(top + group + "/pids.max") // there is none without the controller
		if most := procfs.Numbers(text); len(most) > 0 && most[0] < tasks[0]+plenty {
			return false
		}
	}
	return ok
}

// pidsHierarchy finds this process among the cgroups that limit tasks. It fails
// in a container, above which there are limits that cannot be seen.
func pidsHierarchy() (top, group string, ok bool) {
	memberships, _ := procfs.ReadFile("/proc/self/cgroup")
	top, rootOnly := "/sys/fs/cgroup/pids", "/release_agent"
	_, group, ok = strings.Cut(string(memberships), ":pids:")
	if !ok {
		top, rootOnly = "/sys/fs/cgroup", "/cgroup.controllers"
		_, group, ok = strings.Cut("\n"+string(memberships), "\n0::")
	}
	group, _, _ = strings.Cut(group, "\n")
	exists := func(name string) bool { return unix.Access(top+name, unix.F_OK) == nil }
	return top, group, ok && path.IsAbs(group) && exists(rootOnly) && !exists("/cgroup.type")
}
