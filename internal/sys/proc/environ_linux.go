package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
)

// Environ returns the environment with which the process last called exec.
func (id ID) Environ() ([]string, error) {
	dir := "/proc/" + strconv.Itoa(id.PID)
	if s, _ := procfs.ReadStat(id.PID); s.State == 'Z' { // the main thread has exited
		if threads, _ := numbered(dir + "/task"); len(threads) > 1 {
			dir += "/task/" + strconv.Itoa(threads[1])
		}
	}
	data, err := readAtOnce(dir + "/environ")
	if len(data) == 0 && err == nil && !hasNoEnviron(dir) {
		err = ErrUnsettled
	}
	if !id.Alive() {
		return nil, os.ErrProcessDone
	}
	return strings.Split(string(data), "\x00"), err
}

// readAtOnce uses a single read, since an exec between two looks like the end of the file.
func readAtOnce(name string) ([]byte, error) {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	for size := 16 << 10; ; size *= 8 {
		data := make([]byte, size)
		if n, err := unix.Pread(fd, data, 0); n < size {
			return data[:max(n, 0)], err
		}
	}
}

// hasNoEnviron tells an empty environment from one that is still being set up.
// An exec records where the code starts only after that.
func hasNoEnviron(dir string) bool {
	const first, codeStart, environStart, environEnd = 3, 26, 50, 51 // as proc_pid_stat(5) numbers the fields
	stat, _ := procfs.ReadFile(dir + "/stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	return len(fields) > environEnd-first && string(fields[codeStart-first]) != "0" &&
		bytes.Equal(fields[environStart-first], fields[environEnd-first])
}

func readArgs(pid, limit int) []string {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/cmdline", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	data := make([]byte, limit+2) // enough to tell that there is more
	n, _ := unix.Read(fd, data)
	if n <= 0 {
		return nil
	}
	// A program that has set its title pads it with zeros.
	return strings.Split(strings.TrimRight(string(data[:n]), "\x00"), "\x00")
}
