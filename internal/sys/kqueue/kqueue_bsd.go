//go:build darwin || freebsd

package kqueue

import (
	"context"
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// AwaitExit blocks until pid has exited or ctx is done. Once the watch is set it
// calls check, which must fail with [os.ErrProcessDone] if pid names a successor.
func AwaitExit(ctx context.Context, pid int, check func() error) error {
	q, err := open(change(pid, unix.EVFILT_PROC, unix.EV_ADD, unix.NOTE_EXIT), change(0, unix.EVFILT_USER, unix.EV_ADD, 0))
	if errors.Is(err, unix.ESRCH) { // also the answer for a process that is still exiting
		return nil
	} else if err != nil {
		return err
	}
	defer q.close()
	if err := check(); errors.Is(err, os.ErrProcessDone) {
		return nil
	} else if err != nil {
		return err
	}

	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = q.apply(change(0, unix.EVFILT_USER, 0, unix.NOTE_TRIGGER)) // cannot fail on an open queue
	})
	event, err := q.next(nil)
	if !stop() {
		<-interrupted
	}
	if err == nil && event.Filter == unix.EVFILT_USER {
		return ctx.Err()
	}
	return err
}

// WatchHangUp calls lost when the other end of a pipe or socket is closed, or
// reports that it already is. It reads nothing. The descriptor must stay open.
func WatchHangUp(fd int, lost func()) (already bool, err error) {
	// EV_CLEAR, so that unread data wakes the watch only as it arrives.
	q, err := open(change(fd, unix.EVFILT_READ, unix.EV_ADD|unix.EV_CLEAR, 0))
	if err != nil {
		return false, err
	}
	event, err := q.next(&unix.Timespec{})
	if err != nil || event.Flags&unix.EV_EOF != 0 {
		q.close()
		return err == nil, err
	}
	go func() {
		defer q.close()
		for {
			// A lease that can no longer be watched is as good as lost.
			if event, err := q.next(nil); err != nil || event.Flags&unix.EV_EOF != 0 {
				lost()
				return
			}
		}
	}()
	return false, nil
}

type queue int

func open(changes ...unix.Kevent_t) (queue, error) {
	syscall.ForkLock.RLock()
	fd, err := unix.Kqueue()
	if err == nil {
		unix.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return -1, os.NewSyscallError("kqueue", err)
	}
	q := queue(fd)
	if err := q.apply(changes...); err != nil {
		q.close()
		return -1, err
	}
	return q, nil
}

func change(ident, filter, flags int, notes uint32) unix.Kevent_t {
	event := unix.Kevent_t{Fflags: notes}
	unix.SetKevent(&event, ident, filter, flags)
	return event
}

// apply leaves no room for events, so the kernel reports a bad change as an error.
func (q queue) apply(changes ...unix.Kevent_t) error {
	_, err := unix.Kevent(int(q), changes, nil, nil)
	return os.NewSyscallError("kevent", err)
}

// next returns a zero event if the timeout passes first.
func (q queue) next(timeout *unix.Timespec) (unix.Kevent_t, error) {
	var events [1]unix.Kevent_t
	for {
		if _, err := unix.Kevent(int(q), nil, events[:], timeout); !errors.Is(err, unix.EINTR) {
			return events[0], os.NewSyscallError("kevent", err)
		}
	}
}

func (q queue) close() { unix.Close(int(q)) }
