package procfs

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
)

// WaitChannel returns the kernel function in which pid sleeps, or "".
func WaitChannel(pid int) string {
	data, err := ReadFile(path(pid, "wchan"))
	if err != nil || string(data) == "0" {
		return ""
	}
	return string(data)
}

// Transferred returns how many bytes pid, and the children it has waited for,
// have read and written. It is 0 for another user's process.
func Transferred(pid int) uint64 {
	data, _ := ReadFile(path(pid, "io"))
	counters := Numbers(data)
	if len(counters) < 2 {
		return 0
	}
	return uint64(counters[0]) + uint64(counters[1]) // rchar and wchar
}

// Listeners finds listening TCP ports. It reads the socket table of each
// network namespace once, so one value serves one moment. The zero value is ready.
type Listeners struct {
	tables map[string]map[string]int // namespace, then socket inode, to port
}

// Ports returns the TCP ports on which pid listens, on IPv4 or IPv6, in order.
func (l *Listeners) Ports(pid int) []int {
	var ports []int
	var table map[string]int
	for _, fd := range Names(path(pid, "fd")) {
		target, _ := os.Readlink(path(pid, "fd/"+fd))
		inode, isSocket := strings.CutPrefix(target, "socket:[")
		if !isSocket {
			continue
		}
		if table == nil {
			table = l.table(pid)
		}
		if port, ok := table[strings.TrimSuffix(inode, "]")]; ok {
			ports = append(ports, port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

func (l *Listeners) table(pid int) map[string]int {
	namespace, _ := os.Readlink(path(pid, "ns/net"))
	if table, ok := l.tables[namespace]; ok {
		return table
	}
	table := map[string]int{}
	if !askListeners(namespace, table) {
		for _, file := range []string{"net/tcp", "net/tcp6"} {
			data, _ := ReadFile(path(pid, file)) // tcp6 is absent without IPv6
			parseListeners(data, table)
		}
	}
	if l.tables == nil {
		l.tables = map[string]map[string]int{}
	}
	l.tables[namespace] = table
	return table
}

func parseListeners(data []byte, table map[string]int) {
	const local, state, inode, listening = 1, 3, 9, "0A"
	for line := range bytes.Lines(data) {
		fields := strings.Fields(string(line))
		if len(fields) <= inode || fields[state] != listening {
			continue
		}
		_, hex, _ := strings.Cut(fields[local], ":")
		if port, err := strconv.ParseUint(hex, 16, 16); err == nil {
			table[fields[inode]] = int(port)
		}
	}
}
