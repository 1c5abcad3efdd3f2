package inside

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/reserve"
	"github.com/contain/contain/internal/wire"
)

const (
	dnsPort   = 53
	loopback4 = "\x7f\x00\x00\x01"
	loopback6 = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01"
)

// Dir is where a sandbox finds [wire.Network.Given], and its SSH agent.
const Dir = "/dev/contain"

// Capabilities lists what SetUp needs, beyond what any sandbox's init has.
func Capabilities(n *wire.Network) []uintptr {
	if n == nil || n.Gateway == nil {
		return nil
	}
	return []uintptr{unix.CAP_NET_BIND_SERVICE, unix.CAP_NET_RAW}
}

// SetUp does what n asks, if it is not nil, and goes on making sockets for as
// long as the process lives. The caller is an init whose root is in place, and
// that has not yet given up its capabilities.
func SetUp(n *wire.Network) error {
	if n == nil {
		return nil
	}
	defer n.Close()
	if n.Gateway != nil {
		if err := openToGateway(n); err != nil {
			return fmt.Errorf("cannot set up the sandbox's network: %w", err)
		}
	}
	var channels []unix.PollFd
	for _, file := range []*os.File{n.Gateway, n.Host} {
		if file == nil {
			continue
		}
		fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 3)
		if err != nil {
			return os.NewSyscallError("dup", err)
		}
		channels = append(channels, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	}
	reserve.Threads(3) // the workload may use up the tasks that it shares with its init
	go serve(channels)
	return nil
}

func openToGateway(n *wire.Network) error {
	if err := replaceFiles(n.Files); err != nil {
		return err
	}
	if err := route(unix.AF_INET); err != nil {
		return fmt.Errorf("routing: %w", err)
	}
	hasIPv6 := route(unix.AF_INET6) == nil

	var failure error
	give := func(kind Kind, fd int, err error) {
		if err == nil {
			err = send(int(n.Gateway.Fd()), byte(kind), fd)
		}
		if failure == nil {
			failure = err
		}
	}
	if fd, err := SocketTable(); err == nil {
		give(Sockets, fd, nil)
	}
	fd, err := watchResets(unix.AF_INET)
	give(Resets4, fd, err)
	if hasIPv6 {
		fd, err := watchResets(unix.AF_INET6)
		give(Resets6, fd, err)
	}
	for _, at := range n.Listen {
		if len(at.IP) == len(loopback6) && !hasIPv6 {
			continue // the workload is told so by its kernel
		}
		fd, err := open(unix.SOCK_STREAM, at)
		give(Listener, fd, err)
	}
	resolver := wire.Endpoint{IP: loopback4, Port: dnsPort}
	fd, err = open(unix.SOCK_DGRAM, resolver)
	give(Queries, fd, err)
	if fd, err := open(unix.SOCK_STREAM, resolver); !errors.Is(err, unix.EADDRINUSE) { // localhost:53 may have been allowed
		give(Resolver, fd, err)
	}
	if n.Agent != "" {
		fd, err := listenUnix(n.Agent)
		give(Agent, fd, err)
	}
	give(End, -1, nil)
	if failure != nil || (n.Agent == "" && len(n.Given) == 0) {
		return failure
	}
	return fillDir(n.Given)
}

func listenUnix(path string) (int, error) {
	fd, err := socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return -1, os.NewSyscallError("socket", err)
	}
	if err := errors.Join(unix.Bind(fd, &unix.SockaddrUnix{Name: path}), unix.Chmod(path, 0o666), unix.Listen(fd, unix.SOMAXCONN)); err != nil {
		unix.Close(fd)
		return -1, &os.PathError{Op: "listen", Path: path, Err: err}
	}
	return fd, nil
}

// fillDir writes the files in [Dir], and makes that read-only.
func fillDir(texts []wire.Text) error {
	for _, text := range texts {
		if err := errors.Join(os.WriteFile(text.Path, []byte(text.Content), 0o644), os.Chmod(text.Path, 0o644)); err != nil {
			return err
		}
	}
	return os.NewSyscallError("mount_setattr", unix.MountSetattr(unix.AT_FDCWD, Dir, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
}

func open(kind int, at wire.Endpoint) (int, error) {
	family := unix.AF_INET
	if len(at.IP) == len(loopback6) {
		family = unix.AF_INET6
	}
	fd, err := socket(family, kind, 0)
	if err != nil {
		return -1, os.NewSyscallError("socket", err)
	}
	if kind == unix.SOCK_STREAM {
		err = Relisten(fd, at)
	} else {
		err = os.NewSyscallError("bind", unix.Bind(fd, sockaddr(at)))
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// Listen has a TCP socket listen at an address, which need not be an interface's.
func Listen(fd int, at wire.Endpoint) error {
	const backlog = 4096
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_FREEBIND, 1)  // bind fails if it matters
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) // which its connections inherit
	if err := unix.Bind(fd, sockaddr(at)); err != nil {
		return os.NewSyscallError("bind", err)
	}
	return os.NewSyscallError("listen", unix.Listen(fd, backlog))
}

// Relisten is Listen for a port that may be closed and opened again, while connections of the earlier listener linger.
func Relisten(fd int, at wire.Endpoint) error {
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) // bind fails if it matters
	return Listen(fd, at)
}

func sockaddr(at wire.Endpoint) unix.Sockaddr {
	if len(at.IP) == len(loopback6) {
		return &unix.SockaddrInet6{Addr: [16]byte([]byte(at.IP)), Port: at.Port}
	}
	return &unix.SockaddrInet4{Addr: [4]byte([]byte(at.IP)), Port: at.Port}
}

// watchResets returns a raw socket that gets only the kernel's answer to a
// connection for which nobody listens: RST and ACK, with a sequence number of 0.
func watchResets(family int) (int, error) {
	const sequence, flags, resetAndAck = 4, 13, 0x14
	fd, err := socket(family, unix.SOCK_RAW, unix.IPPROTO_TCP)
	if err != nil {
		return -1, os.NewSyscallError("socket(SOCK_RAW)", err)
	}
	findTCP := unix.SockFilter{Code: unix.BPF_LDX | unix.BPF_IMM}
	if family == unix.AF_INET {
		findTCP.Code = unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH // the length of the IP header
	}
	code := []unix.SockFilter{
		findTCP,
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_IND, K: flags},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: resetAndAck, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_IND, K: sequence},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: 0, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 128},
		{Code: unix.BPF_RET | unix.BPF_K, K: 0},
	}
	if err := unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}); err != nil {
		unix.Close(fd)
		return -1, os.NewSyscallError("setsockopt(SO_ATTACH_FILTER)", err)
	}
	return fd, nil
}

// replaceFiles mounts each text over its path, or over the link that is there.
// Where there is nothing, resolvers default to what is wanted.
func replaceFiles(texts []wire.Text) error {
	const stage = "/dev/pts" // any directory would do, and every sandbox has this one
	if err := unix.Mount("tmpfs", stage, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	for i, text := range texts {
		if err := replaceFile(stage+"/"+strconv.Itoa(i), text); err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("replacing %s: %w", text.Path, err)
		}
	}
	return os.NewSyscallError("umount", unix.Unmount(stage, unix.MNT_DETACH))
}

func replaceFile(draft string, text wire.Text) error {
	fd, err := unix.Open(draft, unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_, err = unix.Write(fd, []byte(text.Content))
	if err := errors.Join(err, unix.Fchmod(fd, 0o644), unix.Close(fd)); err != nil {
		return err
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, draft, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, text.Path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
