package stdio

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/contain/contain/internal/sys/relay"
	"github.com/contain/contain/internal/test/testbed"
)

func TestOnlyOneFileIsOneWriter(t *testing.T) {
	keep := func(file *os.File, err error) *os.File {
		testbed.Check(t, err)
		t.Cleanup(func() { file.Close() })
		return file
	}
	pipe := func() *os.File {
		r, w, err := os.Pipe()
		keep(r, err)
		return keep(w, err)
	}
	dir, first := t.TempDir(), pipe()
	create := func(name string) *os.File { return keep(os.Create(filepath.Join(dir, name))) }
	for name, c := range map[string]struct {
		a, b *os.File
		want bool
	}{
		"two pipes":             {first, pipe(), false},
		"a pipe and its copy":   {first, keep(relay.Duplicate(first)), true},
		"a pipe and the null":   {first, keep(os.OpenFile(os.DevNull, os.O_WRONLY, 0)), false},
		"two files":             {create("a"), create("b"), false},
		"one file opened twice": {create("c"), create("c"), true},
	} {
		if got := sameWriter(c.a, c.b, true); got != c.want {
			t.Errorf("%s: the same is %t", name, got)
		}
	}
}
