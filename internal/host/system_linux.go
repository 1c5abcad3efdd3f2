package host

import (
	"bytes"
	"encoding/binary"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/sys/procfs"
)

// inherited sums up what a child takes from the calling thread, and a supervisor keeps: its user,
// umask, limits, capabilities, filters, namespaces and root. It is only ever compared.
func inherited() string {
	var sum []byte
	status, _ := procfs.ReadFile("/proc/thread-self/status")
	for line := range bytes.Lines(status) {
		switch name, _, _ := bytes.Cut(line, []byte(":")); string(name) {
		case "Umask", "Uid", "Gid", "Groups", "SigIgn", "CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb",
			"NoNewPrivs", "Seccomp", "Seccomp_filters", "Cpus_allowed":
			sum = append(sum, line...)
		}
	}
	var stat unix.Stat_t
	for _, name := range []string{"/", "/proc/thread-self/ns/mnt", "/proc/thread-self/ns/net", "/proc/thread-self/ns/uts", "/proc/thread-self/ns/ipc"} {
		_ = unix.Stat(name, &stat) // a kernel without it has nothing there to change
		sum = binary.AppendUvarint(sum, stat.Ino)
	}
	return string(appendLimits(sum))
}

// insideWorkload reports whether this process descends from a supervisor.
func insideWorkload() bool {
	for pid := os.Getppid(); pid > 0; {
		s, err := procfs.ReadStat(pid)
		if err != nil || s.Name == helper.SupervisorTitle {
			return err == nil
		}
		pid = s.Parent
	}
	return false
}

const searchOnly = unix.O_PATH

// refusedAttribute names a setting that needs the leader to be the host's own child.
func refusedAttribute(sys *syscall.SysProcAttr) string {
	switch {
	case sys.Ptrace:
		return "Ptrace"
	case sys.PidFD != nil:
		return "PidFD"
	case sys.UseCgroupFD:
		return "UseCgroupFD (set CgroupParent)"
	case sys.Cloneflags&unix.CLONE_PARENT != 0:
		return "Cloneflags with CLONE_PARENT"
	default:
		return ""
	}
}
