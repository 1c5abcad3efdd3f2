package waits

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/report"
)

// A call is a family of system calls in which a thread can block.
type call int

const (
	unknown call = iota
	running
	reading
	writing
	accepting
	connecting
	polling
	selecting
	epolling
	openingFIFO
	locking
	reaping
	pausing
	sleeping
	futex
)

// maxWatched is how many of an event loop's descriptors are looked at.
const maxWatched = 1024

func (c call) operation() string {
	switch c {
	case writing:
		return "write"
	case accepting:
		return "accept"
	case connecting:
		return "connect"
	default:
		return "read"
	}
}

// A thread is where one thread is blocked.
type thread struct {
	dir  string
	call call

	// These are known if /proc shows the system call. Yama can forbid that.
	exact  bool
	number uint64
	args   [6]uint64
	timed  bool // a wait for several descriptors has a timeout

	guessed report.WaitKind // what the wait channel alone says of a descriptor
}

func readThreads(pid int) (threads []thread) {
	for _, id := range list(dirOf(pid)+"task", maxThreads) {
		t := thread{dir: dirOf(pid) + "task/" + id + "/"}
		stat, err := procfs.ParseStat(read(t.dir + "stat"))
		switch {
		case err != nil || stat.State == 'Z' || stat.State == 'X':
			continue
		case stat.State == 'R':
			t.call = running
		case stat.State == 'S':
			t.parseCall(string(read(t.dir + "syscall")))
			if t.call == unknown {
				t.exact, t.args = false, [6]uint64{}
				t.call, t.guessed = fromChannel(string(read(t.dir + "wchan")))
			}
		}
		threads = append(threads, t)
	}
	return threads
}

// parseCall reads the call's number, its six arguments, and the stack pointer.
func (t *thread) parseCall(line string) {
	var numbers []uint64
	for word := range strings.FieldsSeq(line) {
		if n, err := strconv.ParseUint(word, 0, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	// A 32-bit program, which its stack gives away, numbers the calls differently.
	if len(numbers) != 9 || (numbers[7]>>32 == 0) != (bits.UintSize == 32) {
		return
	}
	t.exact, t.number, t.args = true, numbers[0], [6]uint64(numbers[1:7])
	switch t.number {
	case unix.SYS_READ, unix.SYS_READV, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG:
		t.call = reading
	case unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG, unix.SYS_SENDFILE:
		t.call = writing
	case unix.SYS_ACCEPT4, sysAccept:
		t.call = accepting
	case unix.SYS_CONNECT:
		t.call = connecting
	case sysPoll:
		t.call, t.timed = polling, int32(t.args[2]) >= 0
	case unix.SYS_PPOLL:
		t.call, t.timed = polling, t.args[2] != 0
	case unix.SYS_PSELECT6, sysSelect:
		t.call, t.timed = selecting, t.args[4] != 0
	case unix.SYS_EPOLL_PWAIT, sysEpollWait:
		t.call, t.timed = epolling, int32(t.args[3]) >= 0
	case unix.SYS_EPOLL_PWAIT2:
		t.call, t.timed = epolling, t.args[3] != 0
	case unix.SYS_FLOCK:
		t.call = locking
	case unix.SYS_FCNTL:
		if t.args[1] == unix.F_SETLKW || t.args[1] == unix.F_OFD_SETLKW {
			t.call = locking
		}
	case unix.SYS_WAIT4, unix.SYS_WAITID:
		t.call = reaping
	case unix.SYS_RT_SIGSUSPEND, unix.SYS_RT_SIGTIMEDWAIT, sysPause:
		t.call = pausing
	case unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP:
		t.call = sleeping
	case unix.SYS_FUTEX:
		t.call = futex
	}
}

// fromChannel goes by the kernel function in which a thread sleeps. The names vary between versions.
func fromChannel(channel string) (call, report.WaitKind) {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(channel, part) })
	}
	switch {
	case has("wait_for_partner", "fifo_open"):
		return openingFIFO, ""
	case has("pipe_read", "pipe_wait_readable"):
		return reading, report.WaitPipe
	case has("pipe_write", "pipe_wait_writable"):
		return writing, report.WaitPipe
	case has("unix_stream_read", "unix_stream_data_wait", "sk_wait_data"):
		return reading, report.WaitSocket
	case has("inet_csk_accept"):
		return accepting, report.WaitSocket
	case has("n_tty_read"):
		return reading, report.WaitTerminal
	case has("lock_inode_wait", "fcntl_setlk", "do_lock_file_wait"):
		return locking, ""
	case channel == "do_wait":
		return reaping, ""
	case has("sigsuspend", "sigtimedwait", "sys_pause"):
		return pausing, ""
	case has("nanosleep"):
		return sleeping, ""
	case has("futex"):
		return futex, ""
	}
	return unknown, ""
}

// descriptor returns the one on which the thread is blocked, or -1. Without the
// call's arguments, that is known only of a process that has one such pipe.
func (t thread) descriptor(pid int) int {
	if t.exact {
		return int(int32(t.args[0]))
	}
	found, only := -1, ""
	for _, name := range list(dirOf(pid)+"fd", 0) {
		fd, _ := strconv.Atoi(name)
		file := openFile{pid, fd}
		if target := file.target(); t.guessed == report.WaitPipe && file.isPipe(target) && file.allows(t.call.operation()) {
			if only != "" && only != target {
				return -1
			}
			found, only = fd, target
		}
	}
	return found
}

func (t thread) awaitedChildren(pid int) []int {
	children, wanted := procfs.Children(pid), 0
	switch {
	case !t.exact:
	case t.number == unix.SYS_WAIT4:
		wanted = int(int32(t.args[0]))
	case t.args[0] == unix.P_PID:
		wanted = int(int32(t.args[1]))
	case t.args[0] == unix.P_PIDFD:
		wanted, _ = strconv.Atoi(field(openFile{pid, int(int32(t.args[1]))}.info(), "\nPid:"))
	}
	if slices.Contains(children, wanted) { // which it does not in another PID namespace
		return []int{wanted}
	}
	return children
}

// onSharedMemory reports whether another process could wake a thread from its futex.
func (t thread) onSharedMemory(pid int) bool {
	const private = 128 // FUTEX_PRIVATE_FLAG
	if !t.exact || t.args[1]&private != 0 {
		return false
	}
	for line := range bytes.Lines(read(dirOf(pid) + "maps")) {
		span, rest, _ := strings.Cut(string(line), " ")
		low, high, _ := strings.Cut(span, "-")
		from, _ := strconv.ParseUint(low, 16, 64)
		to, _ := strconv.ParseUint(high, 16, 64)
		if from <= t.args[0] && t.args[0] < to {
			return len(rest) > 3 && rest[3] == 's'
		}
	}
	return false
}

// A watch is one descriptor of several that a thread waits for.
type watch struct {
	fd        int
	operation string
}

// watched lists them, and reports whether the list is whole.
func (t thread) watched(pid int) (watches []watch, known bool) {
	add := func(fd int, events uint64) {
		if events&unix.POLLIN != 0 {
			watches = append(watches, watch{fd, "read"})
		} else if events&unix.POLLOUT != 0 {
			watches = append(watches, watch{fd, "write"})
		}
	}
	order := binary.NativeEndian
	switch t.call {
	case polling:
		const size = 8 // of struct pollfd
		data, ok := memory(pid, t.args[0], min(t.args[1], maxWatched)*size)
		for entry := range slices.Chunk(data, size) {
			add(int(int32(order.Uint32(entry))), uint64(order.Uint16(entry[4:])))
		}
		return watches, ok && t.args[1] <= maxWatched
	case selecting:
		count, known := min(uint64(uint32(t.args[0])), maxWatched), true
		for i, events := range []uint64{unix.POLLIN, unix.POLLOUT} {
			set, ok := memory(pid, t.args[1+i], (count+63)/64*8)
			for fd := range min(int(count), len(set)*8) {
				if order.Uint64(set[fd/64*8:])>>(fd%64)&1 != 0 {
					add(fd, events)
				}
			}
			known = known && ok
		}
		return watches, known
	default:
		info := openFile{pid, int(int32(t.args[0]))}.info()
		for line := range bytes.Lines(info) {
			if words := strings.Fields(string(line)); len(words) > 3 && words[0] == "tfd:" && len(watches) < maxWatched {
				fd, _ := strconv.Atoi(words[1])
				events, _ := strconv.ParseUint(words[3], 16, 64)
				add(fd, events)
			}
		}
		return watches, len(info) > 0 && len(watches) < maxWatched
	}
}

// memory reads the argument of a system call. A null pointer has nothing.
func memory(pid int, address, size uint64) ([]byte, bool) {
	if address == 0 || size == 0 {
		return nil, true
	}
	file, err := os.Open(dirOf(pid) + "mem")
	if err != nil {
		return nil, false
	}
	defer file.Close()
	data := make([]byte, size)
	if _, err := file.ReadAt(data, int64(address)); err != nil {
		return nil, false
	}
	return data, true
}
