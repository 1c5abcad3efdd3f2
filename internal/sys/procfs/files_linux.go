package procfs

import (
	"bytes"
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Check verifies that /proc numbers processes as the caller does. One mounted
// for another PID namespace would direct signals at strangers.
func Check() error {
	self, err := os.Readlink("/proc/self")
	if err != nil || self != strconv.Itoa(os.Getpid()) {
		return errors.New("/proc is missing or belongs to another PID namespace; mount one (unshare --mount-proc)")
	}
	return nil
}

// ReadFile reads a file of /proc or of a cgroup. It makes half the system calls
// of [os.ReadFile], which counts when there are thousands to read.
func ReadFile(name string) ([]byte, error) {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(fd)
	data := make([]byte, 0, 512)
	for {
		if len(data) == cap(data) {
			data = append(data, make([]byte, 4096)...)[:len(data)]
		}
		n, err := unix.Read(fd, data[len(data):cap(data)])
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return nil, &os.PathError{Op: "read", Path: name, Err: err}
		case n == 0:
			return data, nil
		default:
			data = data[:len(data)+n]
		}
	}
}

// WriteFile gives a value to a file of /proc or of a cgroup, in one write.
func WriteFile(name, value string) error {
	fd, err := unix.Open(name, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(value))
		unix.Close(fd)
	}
	if err != nil {
		return &os.PathError{Op: "write", Path: name, Err: err}
	}
	return nil
}

// Numbers returns the decimal numbers in a list separated by white space.
func Numbers(list []byte) []int {
	var numbers []int
	for field := range bytes.FieldsSeq(list) {
		if n, err := strconv.Atoi(string(field)); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func path(pid int, file string) string {
	return "/proc/" + strconv.Itoa(pid) + "/" + file
}

// Names lists a directory, or nothing if it has gone. Like [ReadFile], it spares most of package os's system calls.
func Names(dir string) (list []string) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	for buffer := make([]byte, 8<<10); ; {
		switch n, err := unix.Getdents(fd, buffer); {
		case errors.Is(err, unix.EINTR):
		case n <= 0: // a partial list is the best there is of an exiting process
			return list
		default:
			_, _, list = unix.ParseDirent(buffer[:n], -1, list)
		}
	}
}

// Status returns one field of /proc/PID/status, or nothing if it cannot be read.
func Status(pid int, field string) []byte {
	status, _ := ReadFile(path(pid, "status"))
	_, rest, _ := bytes.Cut(status, []byte("\n"+field+":"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return value
}
