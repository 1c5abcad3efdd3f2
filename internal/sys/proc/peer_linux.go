package proc

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
)

// The findings of [CheckPeer].
var (
	ErrSandboxed  = errors.New("is in a sandbox, or in another one")
	ErrRestricted = errors.New("has no_new_privs or a seccomp filter")
	ErrUnseen     = errors.New("is hidden or in another PID namespace, and so may be in a sandbox")
)

// MarkSandboxed marks this process, and all that it starts, as a sandbox. The kernel does not show a
// Landlock domain, so the mark is one that cannot be shed: no_new_privs, and a hard RLIMIT_LOCKS one
// lower than its maker's. Linux has not enforced that limit since 2.4.
func MarkSandboxed() error {
	const highest = 1<<31 - 1 // that every ABI tells from no limit
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit); err != nil {
		return os.NewSyscallError("getrlimit", err)
	}
	limit.Max = max(min(limit.Max, highest), 1) - 1
	limit.Cur = min(limit.Cur, limit.Max)
	return os.NewSyscallError("setrlimit", unix.Setrlimit(unix.RLIMIT_LOCKS, &limit))
}

// A confinement is what /proc shows of a process's restrictions.
type confinement struct {
	noNewPrivs bool
	filters    int
	mark       string // empty outside a sandbox
}

// own is read once: this process's restrictions do not change.
var own = sync.OnceValues(func() (confinement, error) { return readConfinement("/proc/self") })

// CheckPeer returns nil unless the peer of a socket is, or may be, in a sandbox that
// this process is not in. If strict, the restrictions of other tools count too.
func CheckPeer(socket int, strict bool) error {
	credentials, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || credentials.Pid == 0 { // outside our PID namespace
		return ErrUnseen
	}
	dir := "/proc/" + strconv.Itoa(int(credentials.Pid))
	theirs, err := readConfinement(dir)
	if err != nil {
		return ErrUnseen
	}
	if theirs != (confinement{}) {
		switch ours, err := own(); {
		case err != nil:
			return ErrUnseen
		case theirs.mark != "" && (theirs.mark != ours.mark || !sameDomain(dir)):
			return ErrSandboxed
		case strict && ((theirs.noNewPrivs && !ours.noNewPrivs) || theirs.filters > ours.filters):
			return ErrRestricted
		}
	}
	if exited(socket) {
		return ErrUnseen
	}
	return nil
}

// sameDomain tells our own sandbox from another of the same depth, whose processes we could not trace.
func sameDomain(dir string) bool {
	theirs, err := os.Readlink(dir + "/ns/pid")
	ours, _ := os.Readlink("/proc/self/ns/pid")
	return err == nil && theirs == ours
}

// exited reports whether the process that connected has gone, so that its PID may
// have been a stranger's when it was looked up. Before Linux 6.5 that cannot be told.
func exited(socket int) bool {
	fd, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PEERPIDFD)
	if err != nil {
		return !errors.Is(err, unix.ENOPROTOOPT)
	}
	defer unix.Close(fd)
	for {
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); !errors.Is(err, unix.EINTR) {
			return n != 0
		}
	}
}

func readConfinement(dir string) (c confinement, err error) {
	status, err := procfs.ReadFile(dir + "/status")
	if err != nil {
		return c, err
	}
	mode, _ := strconv.Atoi(word(status, "\nSeccomp:", 0))
	c.filters, _ = strconv.Atoi(word(status, "\nSeccomp_filters:", 0)) // since Linux 5.9
	c.filters = max(c.filters, min(mode, 1))
	if c.noNewPrivs = word(status, "\nNoNewPrivs:", 0) == "1"; !c.noNewPrivs {
		return c, nil
	}
	limits, err := procfs.ReadFile(dir + "/limits")
	switch c.mark = word(limits, "\nMax file locks", 1); c.mark {
	case "":
		return c, errors.Join(err, os.ErrProcessDone)
	case "unlimited":
		c.mark = ""
	}
	return c, nil
}

// word returns the word at index i of the line that begins with label.
func word(text []byte, label string, i int) string {
	_, rest, _ := bytes.Cut(text, []byte(label))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	if words := bytes.Fields(line); i < len(words) {
		return string(words[i])
	}
	return ""
}
