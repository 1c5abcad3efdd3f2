package signals

import (
	"strconv"
	"strings"
	"syscall"
)

// firstRealTime is SIGRTMIN as glibc and systemd count it.
const firstRealTime = 34

// realTime reads a name such as "SIGRTMIN+3" or "SIGRTMAX", and otherwise returns 0.
func realTime(name string) syscall.Signal {
	base, sign := firstRealTime, "+"
	offset, ok := strings.CutPrefix(name, "SIGRTMIN")
	if !ok {
		base, sign = Last, "-"
		offset, ok = strings.CutPrefix(name, "SIGRTMAX")
	}
	if ok && offset == "" {
		return syscall.Signal(base)
	}
	n, err := strconv.Atoi(offset)
	if !ok || err != nil || !strings.HasPrefix(offset, sign) || base+n < firstRealTime || base+n > Last {
		return 0
	}
	return syscall.Signal(base + n)
}

// DropUncatchable has the kernel drop the signals that the runtime leaves to the
// C library, and that would kill this process. One that such a library handles stays.
func DropUncatchable() {
	const ignore = 1 // SIG_IGN
	for _, sig := range []syscall.Signal{32, firstRealTime} {
		var now action
		sigaction(sig, nil, &now)
		if now[0] == 0 {
			sigaction(sig, &action{ignore}, nil)
		}
	}
}
