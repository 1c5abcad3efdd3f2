package linux

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/sys/procfs"
)

// A pipe is named by the device and inode that both of its ends have.
type pipe struct{ device, inode uint64 }

func pipeOf(stat *unix.Stat_t) (p pipe, ok bool) {
	return pipe{uint64(stat.Dev), stat.Ino}, stat.Mode&unix.S_IFMT == unix.S_IFIFO //nolint:unconvert // it is 32 bits on some systems
}

func pipeAt(path string) (p pipe, ok bool) {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return p, false
	}
	return pipeOf(&stat)
}

func descriptorPath(pid, fd int) string {
	return "/proc/" + strconv.Itoa(pid) + "/fd/" + strconv.Itoa(fd)
}

// filterState is what a tree remembers from one look at its filters to the next.
type filterState struct {
	input pipe // the workload's own, which does not make its reader a filter

	mu      sync.Mutex
	work    uint64 // the sum of their counters
	writers []procfs.Stat
	told    map[int]uint64 // the start time of each writer that has had the stop signal
}

// noteInput is given the leader's descriptors.
func (f *filterState) noteInput(files []uintptr) {
	var stat unix.Stat_t
	if len(files) > 0 && unix.Fstat(int(files[0]), &stat) == nil {
		f.input, _ = pipeOf(&stat)
	}
}

func (t *tree) Filters() (found backend.Filters) {
	var others []procfs.Stat
	var work uint64
	filters, background, inputs := map[int]bool{}, map[int]bool{}, map[pipe]bool{}
	for s := range t.members() {
		input, piped := pipeAt(descriptorPath(s.PID, 0))
		piped = piped && input != t.filters.input
		if filters[s.Parent] {
			background[s.PID] = background[s.Parent]
		} else if orphan := s.Parent == t.root || s.Parent == t.init; orphan && piped {
			background[s.PID] = inBackground(s.PID)
		}
		_, candidate := background[s.PID]
		if !filters[s.Parent] && (!candidate || !delivers(s.PID, background[s.PID])) {
			others = append(others, s)
			continue
		}
		filters[s.PID] = true
		unread := 0
		if piped {
			inputs[input], unread = true, unreadInput(s.PID)
		}
		found.Working = found.Working || s.State == 'R' || s.State == 'D'
		if background[s.PID] { // it may be a daemon, whose small chores are no progress
			work += uint64(unread)
			continue
		}
		found.Foreground, found.Unread = true, found.Unread || unread > 0
		work += uint64(s.PID) + uint64(s.CPU+s.ChildCPU) + procfs.Transferred(s.PID)
	}
	if found.Count = len(filters); found.Count == 0 {
		return found
	}
	for pid := range filters {
		if output, _ := pipeAt(descriptorPath(pid, 1)); !inputs[output] && pollOutput(pid) == 0 {
			found.Blocked = true
		}
	}
	writers := slices.DeleteFunc(others, func(s procfs.Stat) bool { return !writesTo(s.PID, inputs) })
	for _, s := range writers {
		found.Writers = append(found.Writers, s.PID)
	}

	f := &t.filters
	f.mu.Lock()
	defer f.mu.Unlock()
	found.Working = found.Working || (f.work != 0 && f.work != work)
	f.work, f.writers = work, writers
	return found
}

func (t *tree) StopWriters(sig syscall.Signal) {
	f := &t.filters
	f.mu.Lock()
	writers := f.writers
	f.mu.Unlock()
	if sig != unix.SIGKILL {
		t.stopMembers(writers, sig)
		f.markTold(writers)
		return
	}
	for _, s := range writers {
		_ = t.signal(s, sig) // whoever is not reached is found again
	}
}

func (f *filterState) markTold(writers []procfs.Stat) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.told == nil {
		f.told = map[int]uint64{}
	}
	for _, s := range writers {
		f.told[s.PID] = s.Start
	}
}

// wasTold reports whether s has had the stop signal, as a writer to a filter.
func (f *filterState) wasTold(s procfs.Stat) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	start, ok := f.told[s.PID]
	return ok && start == s.Start
}

// writesTo reports whether pid has any of the pipes open for writing.
func writesTo(pid int, pipes map[pipe]bool) bool {
	dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
	entries, _ := os.ReadDir(dir) // it may have gone
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		link, err := entry.Info() // whose mode is that of the descriptor
		if err != nil || link.Mode()&0o200 == 0 {
			return false
		}
		p, ok := pipeAt(dir + entry.Name())
		return ok && pipes[p]
	})
}

// inBackground reports whether a shell started pid with &, after which it ignores INT and QUIT.
func inBackground(pid int) bool {
	const both = 1<<(unix.SIGINT-1) | 1<<(unix.SIGQUIT-1)
	ignored, _ := strconv.ParseUint(string(bytes.TrimSpace(procfs.Status(pid, "SigIgn"))), 16, 64)
	return ignored&both == both
}

// delivers reports whether the standard output of pid has a reader and, in the background, is not thrown away.
func delivers(pid int, background bool) bool {
	output, _ := os.Readlink(descriptorPath(pid, 1))
	return pollOutput(pid)&unix.POLLERR == 0 && (!background || output != os.DevNull)
}

func unreadInput(pid int) (n int) {
	fd, err := borrow(pid, 0, unix.O_RDONLY)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	n, _ = unix.IoctlGetInt(fd, unix.TIOCINQ)
	return n
}

// pollOutput returns 0 if the standard output of pid is full, and has POLLERR if it has no reader.
func pollOutput(pid int) (events int16) {
	fd, err := borrow(pid, 1, unix.O_WRONLY)
	if err != nil {
		return unix.POLLNVAL
	}
	defer unix.Close(fd)
	polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
	if _, err := unix.Poll(polled, 0); err != nil {
		return unix.POLLNVAL
	}
	if mode, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); mode&unix.O_ACCMODE == unix.O_RDONLY {
		return unix.POLLNVAL
	}
	return polled[0].Revents
}

// borrow opens what a process has open as fd. A pipe can be opened by its name,
// and anything else only through a call that containers often refuse.
func borrow(pid, fd, mode int) (int, error) {
	path := descriptorPath(pid, fd)
	if _, isPipe := pipeAt(path); isPipe {
		if copied, err := unix.Open(path, mode|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
			return copied, nil
		}
	}
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, fd, 0)
}
