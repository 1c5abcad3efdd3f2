package wrapper

import (
	"io"
	"net"
	"os"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/test/testbed"
)

// setUp returns a relay, the manager's end of it, and a way to send as the workload.
func setUp(t *testing.T) (relay *notifyRelay, manager *net.UnixConn, send func(text string, fds ...int)) {
	address := testbed.Dir(t) + "/notify"
	manager, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: address})
	testbed.Check(t, err)
	t.Cleanup(func() { manager.Close() })
	testbed.Check(t, manager.SetReadDeadline(time.Now().Add(testbed.Patience())))
	relay, err = startNotifyRelay(address, os.Getpid(), "")
	testbed.Check(t, err)
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	testbed.Check(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	return relay, manager, func(text string, fds ...int) {
		var rights []byte
		if len(fds) > 0 {
			rights = unix.UnixRights(fds...)
		}
		testbed.Check(t, unix.Sendmsg(fd, []byte(text), rights, &unix.SockaddrUnix{Name: relay.Address()}, 0))
	}
}

func expect(t *testing.T, manager *net.UnixConn, want string) (fds []int) {
	t.Helper()
	text, extra := make([]byte, 2*maxMessage), make([]byte, 100)
	n, extraN, _, _, err := manager.ReadMsgUnix(text, extra)
	if string(text[:max(n, 0)]) != want {
		t.Fatalf("got %q, %v; want %q", text[:max(n, 0)], err, want)
	}
	_, fds = parseControl(extra[:extraN])
	return fds
}

func TestRelayFiltersAndDrains(t *testing.T) {
	relay, manager, send := setUp(t)
	send("MAINPID=7")
	send(string(make([]byte, maxMessage+1)))
	send("READY=1\nMAINPID=7\nSTATUS=up")
	for i := range 5 {
		send("ERRNO=" + strconv.Itoa(i))
	}
	relay.Close()
	expect(t, manager, "READY=1\nSTATUS=up")
	for i := range 5 {
		expect(t, manager, "ERRNO="+strconv.Itoa(i))
	}
}

func TestRelayPassesDescriptorsAndKeepsNone(t *testing.T) {
	relay, manager, send := setUp(t)
	defer relay.Close()
	r, w, err := os.Pipe()
	testbed.Check(t, err)
	defer r.Close()
	send("BARRIER=1", int(w.Fd()))
	w.Close()
	fds := expect(t, manager, "BARRIER=1")
	if len(fds) != 1 {
		t.Fatalf("got %d descriptors", len(fds))
	}
	unix.Close(fds[0])
	testbed.Check(t, testbed.Within(t, "the barrier to fall", func() error {
		_, err := io.ReadAll(r)
		return err
	}))
}

func TestRelayTrustsAnotherUserOnlyInTheWorkload(t *testing.T) {
	sender := &unix.Ucred{Pid: int32(os.Getpid()), Uid: uint32(os.Geteuid()) + 1}
	if !(&notifyRelay{root: os.Getppid()}).trusts(sender) {
		t.Error("a descendant was not trusted")
	}
	if (&notifyRelay{root: os.Getpid()}).trusts(sender) {
		t.Error("a process that is no descendant was trusted")
	}
}
