package manager

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"strconv"
	"time"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
)

// ErrNone says that there is no manager to ask.
var ErrNone = errors.New("no systemd manager")

// Socket names the private socket of the manager that serves this user.
func Socket() string {
	uid := os.Geteuid()
	if uid == 0 {
		return "/run/systemd/private"
	}
	// cron and services leave the variable unset, and su keeps another user's.
	dir := os.Getenv("XDG_RUNTIME_DIR")
	var stat unix.Stat_t
	if !path.IsAbs(dir) || unix.Stat(dir, &stat) != nil || int(stat.Uid) != uid {
		dir = "/run/user/" + strconv.Itoa(uid)
	}
	return dir + "/systemd/private"
}

// Dial returns a connection that closes when ctx is done, and calls heard at each sign of life.
func Dial(ctx context.Context, socket string, heard func()) (*dbus.Conn, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: socket}) // never blocks
	if err != nil {
		errno, _ := errors.AsType[unix.Errno](err)
		return nil, fmt.Errorf("%w at %s: %w", ErrNone, socket, errno)
	}
	// To a manager outside this PID namespace, our PIDs would name strangers.
	if peerPID(conn) == 0 {
		conn.Close()
		return nil, fmt.Errorf("%w in this PID namespace", ErrNone)
	}
	bus, err := dbus.DialUnix(conn, dbus.WithContext(ctx), dbus.WithIncomingInterceptor(func(*dbus.Message) { heard() }))
	if err != nil {
		conn.Close()
		return nil, err
	}
	if err := bus.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}); err != nil {
		bus.Close()
		return nil, fmt.Errorf("systemd refused the connection to %s: %w", socket, err)
	}
	heard()
	awaitRead(ctx, conn)
	return bus, nil
}

// awaitRead waits until the manager has read all that was sent. A request that it
// reads together with the end of the authentication lies unanswered until something else wakes it.
func awaitRead(ctx context.Context, conn *net.UnixConn) {
	for pause := 20 * time.Microsecond; ctx.Err() == nil; pause = min(2*pause, 10*time.Millisecond) {
		unread := 0
		_ = descriptor.Control(conn, func(fd int) (err error) { // the request will meet any error too
			unread, err = unix.IoctlGetInt(fd, unix.SIOCOUTQ)
			return err
		})
		if unread == 0 {
			return
		}
		time.Sleep(pause)
	}
}

// peerPID is 0 if the caller cannot see the process at the other end.
func peerPID(conn *net.UnixConn) (pid int32) {
	_ = descriptor.Control(conn, func(fd int) error {
		peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil {
			pid = peer.Pid
		}
		return err
	})
	return pid
}

// Attach has the caller's manager move a process of the same user into the cgroup
// at the absolute path subgroup within a delegated unit. Unlike the user, it can
// have one taken from a cgroup that is root's, as a login session's is.
func Attach(ctx context.Context, unit, subgroup string, pid int) error {
	bus, err := Dial(ctx, Socket(), func() {})
	if err != nil {
		return err
	}
	defer bus.Close()
	call := bus.Object("org.freedesktop.systemd1", "/org/freedesktop/systemd1").
		CallWithContext(ctx, "org.freedesktop.systemd1.Manager.AttachProcessesToUnit", 0, unit, subgroup, []uint32{uint32(pid)})
	if call.Err != nil {
		return fmt.Errorf("systemd would not move process %d: %w", pid, call.Err)
	}
	return nil
}
