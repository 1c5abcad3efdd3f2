//go:build unix

package ready

import (
	"context"
	"net"
	"os"
	"strings"
	"testing"
)

func TestNotifyHearsLastWords(t *testing.T) {
	dir, err := os.MkdirTemp("/tmp", "contain") // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	socket, err := ListenNotify(dir+"/s", func(int) bool { return false })
	if err != nil {
		t.Fatal(err)
	}
	defer socket.File.Close()
	conn, err := net.Dial("unixgram", dir+"/s")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	over, cancel := context.WithCancel(t.Context())
	cancel()
	for _, message := range []string{"", "STATUS=READY=1", "READY=10", "STATUS=up\nREADY=1\n"} {
		conn.Write([]byte(message))
		if err := socket.Probe(over); (err == nil) != strings.Contains(message, "up") {
			t.Errorf("after %q: %v", message, err)
		}
	}
}
