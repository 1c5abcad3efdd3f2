//go:build amd64 || arm64 || riscv64 || loong64

package isolate

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/wire"
)

// An overlay can rename a directory only if all of it is in the layer. So each rename waits
// while the init puts it there. The call then goes on, and the kernel alone judges it.

// olderRenames returns the numbers of rename(2) and renameat(2), of which newer processors lack one or both.
func olderRenames() (plain, at []uint32) {
	switch runtime.GOARCH {
	case "amd64":
		return []uint32{82}, []uint32{264}
	case "arm64":
		return nil, []uint32{38}
	}
	return nil, nil
}

// A waitingCall is struct seccomp_notif.
type waitingCall struct {
	id     uint64
	pid, _ uint32
	number uint32
	_      uint32
	_      uint64
	args   [6]uint64
}

// renameListener carries the filter's listener to the thread that serves it.
var renameListener = make(chan uintptr)

// awaitRenames takes that thread now. One made later could inherit the filter, and wait for itself.
func awaitRenames(s *wire.Sandbox) {
	locked := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		close(locked)
		listener := <-renameListener
		defer unix.Close(int(listener)) // so that renames fail, and do not hang
		var devices []uint64
		for _, m := range s.Mounts {
			var stat unix.Stat_t
			if m.Kind == wire.Layered && unix.Stat(m.Target, &stat) == nil {
				devices = append(devices, stat.Dev)
			}
		}
		if dropCapabilities() == nil { // it does nothing in the workspace that the workload could not
			serveRenames(listener, devices)
		}
	}()
	<-locked
}

// showRenames has the renames of the calling thread, and of its children, shown to that thread.
func showRenames() error {
	plain, at := olderRenames()
	program := slices.Concat(load(archField), unless(nativeArch(), allow()), load(callField),
		when(verdict(unix.SECCOMP_RET_USER_NOTIF), slices.Concat(plain, at, []uint32{unix.SYS_RENAMEAT2})...), allow())
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	install := func(flags uintptr) (uintptr, unix.Errno) {
		flags |= unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
		fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&filter)))
		return fd, errno
	}
	listener, errno := install(unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errno == unix.EINVAL { // before Linux 5.19
		listener, errno = install(0)
	}
	if errno == unix.EBUSY { // something outside watches already
		return nil
	} else if errno != 0 {
		return failure("cannot watch for renames: seccomp", errno)
	}
	renameListener <- listener
	return nil
}

func serveRenames(listener uintptr, devices []uint64) {
	// From Linux 6.6 this hands the processor straight over, in both directions.
	_ = unix.IoctlSetInt(int(listener), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	plain, _ := olderRenames()
	for {
		var call waitingCall
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call)))
		if errno == unix.ENOENT || errno == unix.EINTR {
			continue
		} else if errno != 0 {
			return
		}
		if slices.Contains(plain, call.number) {
			call.prepare(unix.AT_FDCWD, call.args[0], devices)
		} else {
			call.prepare(int32(call.args[0]), call.args[1], devices)
		}
		if call.number == unix.SYS_RENAMEAT2 && call.args[4]&unix.RENAME_EXCHANGE != 0 {
			call.prepare(int32(call.args[2]), call.args[3], devices)
		}
		response := struct { // seccomp_notif_resp
			id, _    uint64
			_, flags uint32
		}{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		for errno = unix.EINTR; errno == unix.EINTR; { // any other failure says that the caller has gone
			_, _, errno = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&response)))
		}
	}
}

// prepare makes a path that the call names fit to be renamed, if it is a directory on one of the devices.
func (c *waitingCall) prepare(from int32, address uint64, devices []uint64) {
	var buffer [unix.PathMax]byte
	local := []unix.Iovec{{Base: &buffer[0], Len: unix.PathMax}}
	n, _ := unix.ProcessVMReadv(int(c.pid), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(buffer)}}, 0)
	text, _, whole := bytes.Cut(buffer[:max(n, 0)], []byte{0})
	dir, name := path.Split(string(bytes.TrimRight(text, "/")))
	if !whole || name == "" || name == "." || name == ".." {
		return
	}
	link := "/cwd"
	if from != unix.AT_FDCWD && text[0] != '/' {
		link = "/fd/" + strconv.Itoa(int(from))
	}
	start, err := unix.Open("/proc/"+strconv.Itoa(int(c.pid))+link, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(start)
	parent, err := unix.Openat2(start, dir+".", &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS})
	if err != nil {
		return
	}
	defer unix.Close(parent)
	var stat unix.Stat_t
	if unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR || !slices.Contains(devices, stat.Dev) {
		return
	}
	// Once a directory of the workspace has been copied up, it counts one link. A new one does too on some file systems.
	times := []unix.Timespec{stat.Atim, {Nsec: unix.UTIME_OMIT}}
	if unix.UtimesNanoAt(parent, name, times, unix.AT_SYMLINK_NOFOLLOW) != nil || unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Nlink != 1 {
		return
	}
	draft := ".contain-rename-" + strconv.FormatInt(time.Now().UnixNano(), 36)
	if isRenamable(parent, name, draft) {
		return
	}
	if moveDir(parent, name, parent, draft) == nil && unix.Renameat2(parent, draft, parent, name, unix.RENAME_NOREPLACE) != nil {
		_ = moveDir(parent, draft, parent, name) // the name has been taken meanwhile
	}
}

// isRenamable asks for a rename that cannot succeed, since what it would replace is not empty.
func isRenamable(parent int, name, draft string) bool {
	defer unix.Unlinkat(parent, draft, unix.AT_REMOVEDIR)      //nolint:errcheck // it may not have been made
	defer unix.Unlinkat(parent, draft+"/d", unix.AT_REMOVEDIR) //nolint:errcheck // as above
	return cmp.Or(unix.Mkdirat(parent, draft, 0o700), unix.Mkdirat(parent, draft+"/d", 0o700)) != nil ||
		!errors.Is(unix.Renameat2(parent, name, parent, draft, 0), unix.EXDEV)
}

// moveDir moves a directory by making another, and renaming each entry into that. If it fails, they are put back.
func moveDir(fromDir int, from string, toDir int, to string) error {
	var stat unix.Stat_t
	source, err := openWritable(fromDir, from, &stat)
	if err != nil {
		return err
	}
	defer source.Close()
	old := int(source.Fd())
	defer restore(old, &stat)
	if err := unix.Mkdirat(toDir, to, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	target, err := openWritable(toDir, to, new(unix.Stat_t))
	if err != nil {
		return err
	}
	defer target.Close()
	made := int(target.Fd())
	copyAttributes(made, old)
	_ = unix.Fchown(made, int(stat.Uid), int(stat.Gid)) // only the group can differ
	names, err := source.Readdirnames(-1)
	moved := 0
	for ; err == nil && moved < len(names); moved++ {
		err = moveEntry(old, made, names[moved])
	}
	if err == nil {
		err = unix.Unlinkat(fromDir, from, unix.AT_REMOVEDIR)
	}
	if err == nil {
		restore(made, &stat)
		return nil
	}
	for _, name := range names[:moved] {
		_ = moveEntry(made, old, name) // which fails for the one that was not moved
	}
	_ = unix.Unlinkat(toDir, to, unix.AT_REMOVEDIR)
	return err
}

func moveEntry(from, to int, name string) error {
	err := unix.Renameat2(from, name, to, name, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EACCES) { // a read-only directory cannot be given another parent
		return moveDir(from, name, to, name)
	}
	return err
}

// openWritable opens a directory that is no mount point, and lets its owner change it.
func openWritable(parent int, name string, stat *unix.Stat_t) (*os.File, error) {
	fd, err := unix.Openat2(parent, name, &unix.OpenHow{Flags: unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV})
	if err != nil {
		return nil, err
	}
	if err = unix.Fstat(fd, stat); err == nil && stat.Mode&0o700 != 0o700 {
		err = unix.Fchmod(fd, stat.Mode|0o700)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// restore gives a directory a mode and times. It fails only for one that has been removed.
func restore(dir int, like *unix.Stat_t) {
	_ = unix.UtimesNanoAt(dir, ".", []unix.Timespec{like.Atim, like.Mtim}, 0)
	_ = unix.Fchmod(dir, like.Mode)
}

func copyAttributes(to, from int) {
	size, _ := unix.Flistxattr(from, nil)
	if size <= 0 {
		return
	}
	names, value := make([]byte, size), make([]byte, 64<<10)
	size, _ = unix.Flistxattr(from, names)
	for name := range bytes.SplitSeq(names[:max(size, 0)], []byte{0}) {
		if n, err := unix.Fgetxattr(from, string(name), value); err == nil {
			_ = unix.Fsetxattr(to, string(name), value[:n], 0) // the system's labels are not ours to set
		}
	}
}
