package procfs

import (
	"maps"
	"net"
	"os"
	"testing"
)

func TestAskListenersAgreesWithProc(t *testing.T) {
	ours := map[int]bool{}
	for i := range 600 { // more than one reply holds
		listener, err := net.Listen("tcp", []string{"127.0.0.1:0", "[::1]:0"}[i%2])
		if err == nil {
			defer listener.Close()
			ours[listener.Addr().(*net.TCPAddr).Port] = true
		}
	}
	namespace, _ := os.Readlink("/proc/self/ns/net")
	asked, read := map[string]int{}, map[string]int{}
	if askListeners("net:[0]", asked) {
		t.Error("it answered for another namespace")
	}
	if !askListeners(namespace, asked) {
		t.Skip("this kernel has no sock_diag for TCP, so only the fallback applies")
	}
	for _, file := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		data, _ := ReadFile(file)
		parseListeners(data, read)
	}
	own := map[string]bool{}
	for _, fd := range Names("/proc/self/fd") {
		target, _ := os.Readlink("/proc/self/fd/" + fd)
		own[target] = true
	}
	for _, table := range []map[string]int{asked, read} {
		maps.DeleteFunc(table, func(inode string, _ int) bool { return !own["socket:["+inode+"]"] })
	}
	if len(asked) < max(len(ours), 1) || !maps.Equal(asked, read) {
		t.Errorf("sock_diag gave %d of our listeners, /proc %d, and there are %d ports", len(asked), len(read), len(ours))
	}
}
