package descriptor

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestForHelper(t *testing.T) {
	const null, socket, stream = 90, 91, 92
	file, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	unasked, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD, 200) // well above any other
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(unasked)

	for _, c := range []struct {
		name    string
		files   int
		between []uintptr // the program's and the helper's own
	}{
		{"room before it", unasked - 2, nil},
		{"no room before it", unasked - 1, []uintptr{Closed, uintptr(unasked)}},
		{"next in line", unasked, []uintptr{uintptr(unasked)}},
	} {
		files := slices.Repeat([]uintptr{7}, c.files)
		want := slices.Concat([]uintptr{null, null, null}, files[3:], c.between, []uintptr{socket, stream})
		if got, at := ForHelper(null, files, socket, stream); !slices.Equal(got, want) || at != len(want)-2 {
			t.Errorf("%s: got %v at %d, want %v", c.name, got, at, want)
		}
	}
}
