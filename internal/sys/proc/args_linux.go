package proc

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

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
