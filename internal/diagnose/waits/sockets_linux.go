package waits

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/report"
)

// The states of linux/tcp_states.h, which Unix sockets use too.
const (
	stateConnecting = 2
	stateListening  = 10
)

type socket struct {
	local, remote string
	state         uint64
}

// sockets are the TCP and UDP sockets of one network namespace.
type sockets struct {
	byInode map[string]socket
	byEnds  map[[2]string]string // the inode with that local and remote address
}

// onSocket returns nil for a socket that leads to no peer, such as one of netlink.
func (s *scene) onSocket(pid int, inode, operation string) *report.Wait {
	wait, table, peer := &report.Wait{Kind: report.WaitSocket, Operation: operation}, s.socketsOf(pid), ""
	found, isInternet := table.byInode[inode]
	if !isInternet {
		found.state, peer = askUnix(inode)
	}
	switch {
	case found.state == stateListening:
		wait.Operation, wait.Target = "accept", found.local
	case found.state == stateConnecting:
		wait.Operation, wait.Target = "connect", found.remote
	case isInternet && !strings.HasSuffix(found.remote, ":0"):
		wait.Target, peer = found.remote, table.byEnds[[2]string{found.remote, found.local}]
	case !isInternet && found.state == 0 && !bytes.Contains(read(dirOf(pid)+"net/unix"), []byte(" "+inode)):
		return nil
	}
	if peer != "" && peer != "0" {
		wait.Holders = s.name(s.holders("socket:["+peer+"]", func(openFile) bool { return true }))
	}
	return wait
}

func (s *scene) socketsOf(pid int) sockets {
	namespace, _ := os.Readlink(dirOf(pid) + "ns/net")
	if table, ok := s.sockets[namespace]; ok {
		return table
	}
	table := sockets{map[string]socket{}, map[[2]string]string{}}
	for _, file := range []string{"udp", "udp6", "tcp", "tcp6"} {
		for line := range bytes.Lines(read(dirOf(pid) + "net/" + file)) {
			const local, remote, state, inode = 1, 2, 3, 9
			if words := strings.Fields(string(line)); len(words) > inode && words[inode] != "0" {
				found := socket{local: address(words[local]), remote: address(words[remote])}
				found.state, _ = strconv.ParseUint(words[state], 16, 8)
				table.byInode[words[inode]], table.byEnds[[2]string{found.local, found.remote}] = found, words[inode]
			}
		}
	}
	s.sockets[namespace] = table
	return table
}

// address turns "0100007F:0050" into "127.0.0.1:80". Package net/netip would cost every run its initialiser.
func address(text string) string {
	host, portText, _ := strings.Cut(text, ":")
	ip, _ := hex.DecodeString(host)
	port, _ := strconv.ParseUint(portText, 16, 16)
	for i := 0; i+4 <= len(ip); i += 4 {
		binary.NativeEndian.PutUint32(ip[i:], binary.BigEndian.Uint32(ip[i:]))
	}
	var parts []string
	if ip = bytes.TrimPrefix(ip, append(make([]byte, 10), 0xff, 0xff)); len(ip) == 4 {
		for _, b := range ip {
			parts = append(parts, strconv.Itoa(int(b)))
		}
		return strings.Join(parts, ".") + ":" + strconv.FormatUint(port, 10)
	}
	for i := 0; i+2 <= len(ip); i += 2 {
		parts = append(parts, strconv.FormatUint(uint64(binary.BigEndian.Uint16(ip[i:])), 16))
	}
	host = ":" + strings.Join(parts, ":") + ":"
	for zeros := len(parts); zeros > 1; zeros-- {
		if before, after, ok := strings.Cut(host, strings.Repeat(":0", zeros)+":"); ok {
			return "[" + strings.TrimPrefix(before, ":") + "::" + strings.TrimSuffix(after, ":") + "]:" + strconv.FormatUint(port, 10)
		}
	}
	return "[" + strings.Trim(host, ":") + "]:" + strconv.FormatUint(port, 10)
}

// askUnix asks sock_diag(7) about a Unix socket. The state is 0 for one in another network namespace.
func askUnix(inode string) (state uint64, peer string) {
	// From linux/unix_diag.h.
	const requestSize, replySize, showPeer, peerAttribute = 24, 16, 4, 2
	number, _ := strconv.ParseUint(inode, 10, 32)
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, ""
	}
	defer unix.Close(fd)
	order, message := binary.NativeEndian, make([]byte, 512)
	order.PutUint32(message, unix.SizeofNlMsghdr+requestSize)
	order.PutUint16(message[4:], unix.SOCK_DIAG_BY_FAMILY)
	order.PutUint16(message[6:], unix.NLM_F_REQUEST)
	body := message[unix.SizeofNlMsghdr:]
	body[0] = unix.AF_UNIX
	order.PutUint32(body[4:], math.MaxUint32) // any state
	order.PutUint32(body[8:], uint32(number))
	order.PutUint32(body[12:], showPeer)
	order.PutUint64(body[16:], math.MaxUint64) // any cookie
	if _, err := unix.Write(fd, message[:unix.SizeofNlMsghdr+requestSize]); err != nil {
		return 0, ""
	}
	n, _, _ := unix.Recvfrom(fd, message, unix.MSG_DONTWAIT) // the answer is queued before the write returns
	replies, _ := syscall.ParseNetlinkMessage(message[:max(n, 0)])
	if len(replies) == 0 || replies[0].Header.Type != unix.SOCK_DIAG_BY_FAMILY || len(replies[0].Data) < replySize {
		return 0, ""
	}
	data := replies[0].Data
	if first := data[replySize:]; len(first) >= 8 && order.Uint16(first[2:]) == peerAttribute {
		peer = strconv.FormatUint(uint64(order.Uint32(first[4:])), 10)
	}
	return uint64(data[2]), peer
}
