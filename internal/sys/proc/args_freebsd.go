package proc

import (
	"strings"

	"golang.org/x/sys/unix"
)

func readArgs(pid, _ int) []string {
	data, err := unix.SysctlRaw("kern.proc.args", pid)
	if err != nil || len(data) == 0 {
		return nil
	}
	return strings.Split(strings.TrimRight(string(data), "\x00"), "\x00")
}
