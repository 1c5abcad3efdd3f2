package job

import (
	"net"
	"os"
	"slices"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestListeningPorts(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	port, owner := listener.Addr().(*net.TCPAddr).Port, os.Getpid()
	ports := listeningPorts()
	if testbed.Current() == testbed.Wine && ports[owner] == nil {
		owner = 0 // Wine may list a socket and not know whose it is
	}
	if !slices.Contains(ports[owner], port) {
		t.Errorf("the ports are %v, want %d for process %d", ports, port, owner)
	}
}
