package supervisor

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/pidfd"
)

func openProcess(pid int) (*pidfd.Process, error) { return pidfd.Open(pid) }

// watchFile calls lost when the other end of a pipe or socket is closed, unless ctx is done
// first. It then closes the file. It reads nothing, so the file may be the workload's input too.
func watchFile(ctx context.Context, file *os.File, lost func()) error {
	context.AfterFunc(ctx, func() { file.Close() })
	// The runtime's poller would wake for input too, so it is given a poller that does not.
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	_ = unix.SetNonblock(fd, true) // cannot fail on an open descriptor
	poller := os.NewFile(uintptr(fd), "epoll")
	context.AfterFunc(ctx, func() { poller.Close() })
	err = unix.EpollCtl(fd, unix.EPOLL_CTL_ADD, int(file.Fd()), &unix.EpollEvent{Events: unix.EPOLLRDHUP})
	if errors.Is(err, unix.EPERM) { // a file that has no other end
		return nil
	} else if err != nil {
		return os.NewSyscallError("epoll_ctl", err)
	}
	hungUp := func(fd uintptr) bool {
		n, _ := unix.EpollWait(int(fd), make([]unix.EpollEvent, 1), 0) // which does not wait, and so is not interrupted
		return n > 0
	}
	if hungUp(uintptr(fd)) {
		return errAtEnd
	}
	raw, err := poller.SyscallConn()
	if err != nil {
		return err
	}
	go func() {
		// A lease that cannot be watched is as good as lost.
		if _ = raw.Read(hungUp); ctx.Err() == nil {
			lost()
		}
	}()
	return nil
}
