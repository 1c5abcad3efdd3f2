package procfs

import (
	"encoding/binary"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// The sizes and offsets of linux/inet_diag.h.
const (
	diagRequestSize = 56 // struct inet_diag_req_v2
	diagReplySize   = 72 // struct inet_diag_msg
	diagPortOffset  = 4
	diagInodeOffset = 68
	tcpListen       = 10
)

// askListeners fills table through sock_diag(7), and reports whether it could.
// That sees only the caller's network namespace, but spares the kernel a walk of
// its whole table of connections, which costs milliseconds even when it is empty.
func askListeners(namespace string, table map[string]int) bool {
	if own, err := os.Readlink("/proc/thread-self/ns/net"); err != nil || own != namespace {
		return false
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return dumpListeners(fd, unix.AF_INET, table) && dumpListeners(fd, unix.AF_INET6, table)
}

func dumpListeners(fd int, family byte, table map[string]int) bool {
	order := binary.NativeEndian
	request := make([]byte, unix.SizeofNlMsghdr+diagRequestSize)
	order.PutUint32(request, uint32(len(request)))
	order.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	order.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	body := request[unix.SizeofNlMsghdr:]
	body[0], body[1] = family, unix.IPPROTO_TCP
	order.PutUint32(body[4:], 1<<tcpListen)
	if _, err := unix.Write(fd, request); err != nil {
		return false
	}
	for buffer := make([]byte, 32<<10); ; {
		// The kernel queues each part before the read of the one before returns.
		n, _, err := unix.Recvfrom(fd, buffer, unix.MSG_DONTWAIT)
		if err != nil {
			return false
		}
		replies, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return false
		}
		for _, reply := range replies {
			switch {
			case reply.Header.Type == unix.NLMSG_DONE:
				return len(reply.Data) >= 4 && order.Uint32(reply.Data) == 0 // or an error number
			case reply.Header.Type != unix.SOCK_DIAG_BY_FAMILY || len(reply.Data) < diagReplySize:
				return false
			}
			inode := strconv.FormatUint(uint64(order.Uint32(reply.Data[diagInodeOffset:])), 10)
			table[inode] = int(binary.BigEndian.Uint16(reply.Data[diagPortOffset:]))
		}
	}
}
