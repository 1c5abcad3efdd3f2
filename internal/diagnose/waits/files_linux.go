package waits

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/report"
)

// An openFile is one descriptor of one process.
type openFile struct{ pid, fd int }

// openFiles has them by what they refer to, such as "pipe:[123]".
type openFiles map[string][]openFile

func (f openFile) link() string { return dirOf(f.pid) + "fd/" + strconv.Itoa(f.fd) }

func (f openFile) info() []byte { return read(dirOf(f.pid) + "fdinfo/" + strconv.Itoa(f.fd)) }

func (f openFile) target() string {
	target, _ := os.Readlink(f.link())
	return target
}

// allows goes by the mode of the link, which is that in which the file was opened.
func (f openFile) allows(operation string) bool {
	var link unix.Stat_t
	if unix.Lstat(f.link(), &link) != nil {
		return false
	}
	if operation == "write" {
		return link.Mode&unix.S_IWUSR != 0
	}
	return link.Mode&unix.S_IRUSR != 0
}

func (f openFile) isPipe(target string) bool {
	var file unix.Statx_t
	return strings.HasPrefix(target, "pipe:") || (strings.HasPrefix(target, "/") &&
		unix.Statx(unix.AT_FDCWD, f.link(), unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, &file) == nil && file.Mode&unix.S_IFMT == unix.S_IFIFO)
}

func (s *scene) index(wanted func(pid int) bool, pids []int) openFiles {
	files := openFiles{}
	for _, pid := range pids {
		if !wanted(pid) || s.late() {
			continue
		}
		for _, name := range list(dirOf(pid)+"fd", 0) {
			if fd, err := strconv.Atoi(name); err == nil && !s.late() {
				target := openFile{pid, fd}.target()
				files[target] = append(files[target], openFile{pid, fd})
			}
		}
	}
	return files
}

// holders lists the processes that have target open in a way that counts. The
// rest of the machine is searched only if no member does.
func (s *scene) holders(target string, counts func(openFile) bool) (pids []int) {
	among := func(files openFiles) {
		for _, file := range files[target] {
			if counts(file) {
				pids = append(pids, file.pid)
			}
		}
	}
	if s.inside == nil {
		var members []int
		for pid := range s.workload() {
			members = append(members, pid)
		}
		s.inside = s.index(func(int) bool { return true }, members)
	}
	among(s.inside)
	if len(pids) > 0 {
		return pids
	}
	if s.wantedEverywhere = true; s.everywhere && s.outside == nil {
		var all []int
		for _, name := range slices.Backward(list("/proc", 0)) { // the youngest are the likeliest
			if pid, err := strconv.Atoi(name); err == nil {
				all = append(all, pid)
			}
		}
		// The supervisor keeps pipes open without using them.
		s.outside = s.index(func(pid int) bool { return !s.workload()[pid] && pid != os.Getpid() }, all)
	}
	among(s.outside)
	return pids
}

// path returns a target that is one, if it may be shown.
func (s *scene) path(target string) string {
	if s.Args && strings.HasPrefix(target, "/") {
		return target
	}
	return ""
}

// onDescriptor returns nil for anything but a pipe, socket or terminal.
func (s *scene) onDescriptor(pid, fd int, operation string) *report.Wait {
	file := openFile{pid, fd}
	switch target := file.target(); {
	case strings.HasPrefix(target, "socket:["):
		return s.onSocket(pid, strings.Trim(target[len("socket:"):], "[]"), operation)
	case strings.HasPrefix(target, "/dev/tty"), target == "/dev/console", strings.HasPrefix(target, "/dev/pts/") && target != "/dev/pts/ptmx":
		return &report.Wait{Kind: report.WaitTerminal, Operation: operation}
	case file.isPipe(target) && file.allows(operation):
		opposite := "write"
		if operation == "write" {
			opposite = "read"
		}
		holders := s.holders(target, func(f openFile) bool { return f.allows(opposite) })
		return &report.Wait{Kind: report.WaitPipe, Operation: operation, Target: s.path(target), Holders: s.name(holders)}
	}
	return nil
}

// onLock prefers who has the lock open to who took it: one from flock(2) is
// inherited, and outlives its taker. A record lock is its taker's alone.
func (s *scene) onLock(pid int, t thread) report.Wait {
	wait := report.Wait{Kind: report.WaitLock}
	taker, isRecord := s.blocker(pid)
	if target := (openFile{pid, t.descriptor(pid)}).target(); target != "" {
		if wait.Target = s.path(target); !isRecord {
			wait.Holders = s.name(s.holders(target, func(f openFile) bool { return bytes.Contains(f.info(), []byte("\nlock:")) }))
		}
	}
	if wait.Holders == nil && taker > 0 {
		wait.Holders = s.name([]int{taker})
	}
	return wait
}

// blocker finds the lock beneath which /proc/locks lists pid as waiting.
func (s *scene) blocker(pid int) (taker int, isRecord bool) {
	if s.locks == nil {
		s.locks = read("/proc/locks")
	}
	for line := range bytes.Lines(s.locks) {
		switch words := strings.Fields(string(line)); {
		case len(words) < 6:
		case words[1] != "->":
			taker, _ = strconv.Atoi(words[4])
			isRecord = words[1] == "POSIX"
		case words[5] == strconv.Itoa(pid):
			return taker, isRecord
		}
	}
	return 0, false
}
