//go:build unix

package registry

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASocketInADeepDirectoryIsReached(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := filepath.Join(t.TempDir(), strings.Repeat("d", 200))
	check(os.Mkdir(dir, 0o700))
	path, done, err := socketPath(dir)
	check(err)
	listener, err := net.Listen("unix", path)
	done()
	check(err)
	defer listener.Close()
	if _, err := os.Lstat(filepath.Dir(filepath.Dir(path))); err == nil {
		t.Errorf("the way to %s was left behind", path)
	}

	path, done, err = socketPath(dir)
	check(err)
	defer done()
	conn, err := net.Dial("unix", path)
	check(err)
	conn.Close()
}
