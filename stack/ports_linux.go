package stack

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/report"
)

// listeners maps each listening TCP socket in pid's network, as /proc/PID/fd names it, to its address.
func listeners(pid int) map[string]netip.AddrPort {
	const local, state, inode, listens = 1, 3, 9, "0A"
	sockets := map[string]netip.AddrPort{}
	for _, file := range []string{"tcp", "tcp6"} {
		table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, file)) // tcp6 is absent without IPv6
		for line := range strings.Lines(string(table)) {
			fields := strings.Fields(line)
			if len(fields) <= inode || fields[state] != listens {
				continue
			}
			host, number, _ := strings.Cut(fields[local], ":")
			raw, _ := hex.DecodeString(host)
			for word := range slices.Chunk(raw, 4) {
				binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
			}
			address, _ := netip.AddrFromSlice(raw)
			port, _ := strconv.ParseUint(number, 16, 16)
			sockets["socket:["+fields[inode]+"]"] = netip.AddrPortFrom(address, uint16(port))
		}
	}
	return sockets
}

// among returns the addresses of those sockets that pid has open.
func among(sockets map[string]netip.AddrPort, pid int) (addresses []string) {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	files, _ := os.ReadDir(dir) // it may be gone, or another user's
	for _, file := range files {
		target, _ := os.Readlink(dir + file.Name())
		if address, ok := sockets[target]; ok {
			addresses = append(addresses, address.String())
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(addresses)))
}

// listening returns the addresses on which a process listens.
func listening(pid int) []string { return among(listeners(pid), pid) }

// holderOf finds who listens on a port of pid's network. The PID is 0 if that cannot be seen.
func holderOf(port, pid int) (holder report.Process, held bool) {
	sockets := listeners(pid)
	for name, address := range sockets {
		if int(address.Port()) != port {
			delete(sockets, name)
		}
	}
	if len(sockets) == 0 {
		return holder, false
	}
	for p := range procfs.All() {
		if len(among(sockets, p.PID)) > 0 {
			return report.Process{PID: p.PID, Name: p.Name}, true
		}
	}
	return holder, true
}
