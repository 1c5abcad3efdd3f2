package supervisor

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/pidfd"
)

func openProcess(pid int) (*pidfd.Process, error) { return pidfd.Open(pid) }

// watchFile calls lost when the other end of a pipe or socket is closed. It
// reads nothing, so the file may be the workload's input too.
func watchFile(file *os.File, lost func()) error {
	hungUp := func(timeout int) bool {
		defer runtime.KeepAlive(file)
		for {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLRDHUP}}, timeout)
			if !errors.Is(err, unix.EINTR) {
				return n > 0
			}
		}
	}
	if hungUp(0) {
		return errAtEnd
	}
	go func() {
		if hungUp(-1) {
			lost()
		}
	}()
	return nil
}
