package procfs

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"
)

const sample = "42 (a) S 1 (\n) R 7 8 9 0 -1 4194560 0 0 0 0 10 20 30 40 20 0 3 0 777 1000 5 0\n"

func TestParseStatWithAHostileName(t *testing.T) {
	want := Stat{
		PID: 42, Parent: 7, Group: 8, Session: 9, Name: "a) S 1 (\n", State: 'R', Threads: 3, Execed: true,
		CPU: 300 * time.Millisecond, ChildCPU: 700 * time.Millisecond, Resident: 5 * int64(os.Getpagesize()), Start: 777,
	}
	if got, err := ParseStat([]byte(sample)); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzParseStat(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, data []byte) {
		parseListeners(data, map[string]int{})
		if s, err := ParseStat(data); err == nil && !bytes.Contains(data, []byte("("+s.Name+")")) {
			t.Errorf("the name %q is not in %q", s.Name, data)
		}
	})
}

func TestDescendantsWithAndWithoutChildrenFiles(t *testing.T) {
	cmd := exec.Command("sh", "-c", "sleep 100 & echo $!; wait")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer cmd.Wait()
	defer syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	want := []int{cmd.Process.Pid, 0}
	if _, err := fmt.Fscan(out, &want[1]); err != nil {
		t.Fatal(err)
	}

	defer func(saved func() bool) { hasChildrenFiles = saved }(hasChildrenFiles)
	for _, files := range []bool{hasChildrenFiles(), false} {
		hasChildrenFiles = func() bool { return files }
		var got []int
		for s := range Descendants(os.Getpid()) {
			got = append(got, s.PID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("with children files %t: got %v, want %v", files, got, want)
		}
	}
}

func TestPorts(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String()) // has a port, and does not listen
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	want := []int{listener.Addr().(*net.TCPAddr).Port}
	if got := new(Listeners).Ports(os.Getpid()); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
