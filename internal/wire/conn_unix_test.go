//go:build unix

package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain/internal/config"
)

func pair(t *testing.T) (*Host, *Supervisor) {
	t.Helper()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	host, supervisor := Open[Request, Notice](fds[0], true), Open[Notice, Request](fds[1], true)
	t.Cleanup(func() { host.Close(); supervisor.Close() })
	return host, supervisor
}

func frame(version, files, size uint32, payload string) []byte {
	data := []byte(magic)
	for _, n := range []uint32{version, files, size} {
		data = binary.LittleEndian.AppendUint32(data, n)
	}
	return append(data, payload...)
}

func TestStartArrivesWhole(t *testing.T) {
	host, supervisor := pair(t)
	sent := &Start{Config: config.Config{
		Path: "/bin/\xff", Args: []string{"", "\xfe\n", strings.Repeat("x", 1<<20)}, Timeout: time.Hour,
		Sys: &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Groups: []uint32{1, 1 << 31}}},
	}}
	r, w, _ := os.Pipe()
	defer r.Close()
	defer w.Close()
	const files = 2*filesPerCall + 1
	sent.Files = append(slices.Repeat([]*os.File{r}, files), nil, w)
	sending := make(chan error)
	go func() { sending <- host.Send(Request{Start: sent}) }()

	got, err := supervisor.Receive()
	if err != nil || <-sending != nil {
		t.Fatal(err)
	}
	received := got.Start.Files
	defer closeAll(received)
	if len(received) != files+2 || received[files] != nil {
		t.Fatalf("got %d files", len(received))
	}
	received[files+1].WriteString("!")
	if n, err := received[files-1].Read(make([]byte, 1)); n != 1 {
		t.Errorf("the files are not the two ends of the pipe: %v", err)
	}
	if got.Start.Files = sent.Files; !reflect.DeepEqual(got.Start, sent) {
		t.Error("the rest differs")
	}
}

func TestBadFrames(t *testing.T) {
	const novel = "\x01\x05Novel\x01\x01"
	for want, data := range map[string][]byte{
		"one release of contain": frame(version-1, 0, 0, ""),
		"does not speak it":      []byte("GET / HTTP/1.1\r\n\r\n"),
		"too large":              frame(version, 0, 1<<32-1, ""),
		"received 0 of 1 files":  frame(version, 1, 1, "\x00"),
		`unknown field "Novel"`:  frame(version, 0, uint32(len(novel)), novel),
		"malformed":              frame(version, 0, 1, "\x09"),
	} {
		host, supervisor := pair(t)
		host.link.Write(data)
		if _, err := supervisor.Receive(); !errors.Is(err, ErrProtocol) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOversizedMessageIsRefusedBeforeAllocation(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, _, err := readFrame(bytes.NewReader(frame(version, 0, maxPayload+1, "")))
	runtime.ReadMemStats(&after)
	if spent := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrProtocol) || spent > maxPayload/16 {
		t.Errorf("got %v after allocating %d bytes", err, spent)
	}
}

func TestClosingIsEndOfFile(t *testing.T) {
	host, supervisor := pair(t)
	if !host.Alive() {
		t.Error("a new lease is not alive")
	}
	supervisor.Close()
	if _, err := host.Receive(); !errors.Is(err, io.EOF) || host.Alive() {
		t.Errorf("Receive = %v, Alive = %t", err, host.Alive())
	}
	if err := host.Send(Request{Acknowledge: true}); !Broken(err) {
		t.Errorf("Send = %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	var start encoder
	start.value(reflect.ValueOf(Request{Start: &Start{Config: config.Config{Path: "/bin", Args: []string{"a", "\xff"}, Timeout: 7}}}))
	f.Add(start.data)
	f.Add([]byte("\x01\x08Finished\x02\x01\x00"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		_, _, _ = readFrame(bytes.NewReader(payload))
		for _, message := range []reflect.Type{reflect.TypeFor[Request](), reflect.TypeFor[Notice](), reflect.TypeFor[Order](), reflect.TypeFor[Reply]()} {
			var encodings [2][]byte
			for i, data := 0, payload; i < len(encodings); i++ {
				d, value := decoder{data: data}, reflect.New(message).Elem()
				d.value(value)
				if d.err != nil {
					if i > 0 {
						t.Fatalf("what was encoded does not decode: %v", d.err)
					}
					break
				}
				var e encoder
				e.value(value)
				data, encodings[i] = e.data, e.data
			}
			if !bytes.Equal(encodings[0], encodings[1]) {
				t.Fatalf("%q became %q", encodings[0], encodings[1])
			}
		}
	})
}
