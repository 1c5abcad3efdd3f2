//go:build unix

package ready

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/report"
)

// A NotifySocket receives what a workload sends with sd_notify(3).
type NotifySocket struct {
	File *os.File // closing it ends the reading

	isMember func(pid int) bool
}

// ListenNotify binds a socket to address, which is abstract if it begins with
// "@". Another user's message counts only if isMember accepts its sender.
func ListenNotify(address string, isMember func(pid int) bool) (*NotifySocket, error) {
	syscall.ForkLock.RLock()
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	err = errors.Join(unix.SetNonblock(fd, true), identifySenders(fd), unix.Bind(fd, &unix.SockaddrUnix{Name: address}))
	if err == nil && address[0] != '@' {
		err = os.Chmod(address, 0o666) // for a leader of another user; its directory is private
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return &NotifySocket{File: os.NewFile(uintptr(fd), address), isMember: isMember}, nil
}

// Probe is a [Probe] that waits for READY=1. Later messages are read and dropped.
func (s *NotifySocket) Probe(ctx context.Context) error {
	raw, err := s.File.SyscallConn()
	if err != nil {
		return err
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = s.File.SetReadDeadline(time.Unix(1, 0))
		close(interrupted)
	})
	heard := false
	listen := func(fd uintptr) bool {
		heard = heard || s.drain(int(fd))
		return heard
	}
	_ = raw.Read(listen)
	if !stop() {
		<-interrupted
		_ = raw.Control(func(fd uintptr) { listen(fd) }) // its last words
		_ = s.File.SetReadDeadline(time.Time{})
	}
	if !heard {
		return errors.New("it has not sent READY=1 to NOTIFY_SOCKET")
	}
	go raw.Read(func(fd uintptr) bool { //nolint:errcheck // it ends when the socket is closed
		for s.drain(int(fd)) {
			continue
		}
		return false
	})
	return nil
}

// drain reads waiting messages, and reports whether it stopped at a READY=1.
func (s *NotifySocket) drain(fd int) bool {
	message := make([]byte, 4096)
	for {
		n, sender, err := receive(fd, message)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return false
		}
		if saysReady(message[:n]) && (sender == 0 || s.isMember(sender)) {
			return true
		}
	}
}

func saysReady(message []byte) bool {
	for line := range bytes.SplitSeq(message, []byte("\n")) {
		if string(line) == "READY=1" {
			return true
		}
	}
	return false
}

func (w *Watch) listen(address string) error {
	socket, err := ListenNotify(address, func(pid int) bool {
		members, _ := w.members()
		return slices.ContainsFunc(members, func(member report.Process) bool { return member.PID == pid })
	})
	if err == nil {
		w.probes, w.Notify = append(w.probes, socket.Probe), socket.File
	}
	return err
}
