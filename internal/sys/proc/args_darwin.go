package proc

import (
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"
)

// readArgs parses the number of arguments, the executable's path, padding and the arguments.
func readArgs(pid, _ int) []string {
	const countSize = 4
	area, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(area) < countSize {
		return nil
	}
	_, rest, _ := strings.Cut(string(area[countSize:]), "\x00")
	texts := strings.Split(strings.TrimLeft(rest, "\x00"), "\x00")
	return texts[:min(len(texts), int(binary.NativeEndian.Uint32(area)))]
}
