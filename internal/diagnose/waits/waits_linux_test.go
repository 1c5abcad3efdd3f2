package waits

import (
	"encoding/binary"
	"os/exec"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// blockedCat starts a process that waits for a pipe, whose other end this one holds.
func blockedCat(t *testing.T) report.Process {
	cmd := exec.Command("cat")
	_, err := cmd.StdinPipe()
	testbed.Check(t, err)
	t.Cleanup(func() { cmd.Wait() })
	testbed.Start(t, cmd)
	testbed.Await(t, "cat to read", func() bool {
		threads := readThreads(cmd.Process.Pid)
		return len(threads) == 1 && threads[0].call == reading
	})
	return report.Process{PID: cmd.Process.Pid}
}

func TestStuckSearchIsLeftBehind(t *testing.T) {
	cat, stuck := blockedCat(t), make(chan struct{})
	defer close(stuck)
	described := make(chan []report.Process, 1)
	go func() {
		described <- Describe([]report.Process{cat}, Query{Waits: true, Args: true, Members: func() []int { <-stuck; return nil }})
	}()
	if got := testbed.Receive(t, "the description", described); len(got) != 1 || len(got[0].Args) != 1 || got[0].WaitsFor != nil {
		t.Errorf("got %+v, want what was found before it stuck", got)
	}
}

// Under Yama, /proc may not show the system call.
func TestWaitChannelAloneFindsThePipe(t *testing.T) {
	cat := blockedCat(t)
	blind := thread{dir: dirOf(cat.PID)}
	channel := string(read(blind.dir + "wchan"))
	if blind.call, blind.guessed = fromChannel(channel); blind.call != reading || blind.descriptor(cat.PID) != 0 {
		t.Errorf("%q gives %+v, and descriptor %d", channel, blind, blind.descriptor(cat.PID))
	}
}

func TestAddress(t *testing.T) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		t.Skip("the samples are little-endian")
	}
	for text, want := range map[string]string{
		"0100007F:0050":                         "127.0.0.1:80",
		"0000000000000000FFFF00000100007F:0050": "127.0.0.1:80",
		"00000000000000000000000001000000:1F90": "[::1]:8080",
		"00000000000000000000000000000000:0050": "[::]:80",
		"B80D0120000000000000000002000100:01BB": "[2001:db8::1:2]:443",
	} {
		if got := address(text); got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
}
