//go:build unix

package registry

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// strangersDir returns a directory that belongs to another user.
func strangersDir(t *testing.T) string {
	if os.Geteuid() != 0 {
		return "/usr"
	}
	dir := t.TempDir()
	if err := os.Chown(dir, 65534, 65534); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestUnsafeDirectoriesAreRefused(t *testing.T) {
	link, inner, file := filepath.Join(t.TempDir(), "link"), t.TempDir(), filepath.Join(t.TempDir(), "file")
	os.Symlink(t.TempDir(), link)
	os.Symlink(t.TempDir(), filepath.Join(inner, workloadsDir))
	os.WriteFile(file, nil, 0o600)
	for dir, want := range map[string]string{link: "symbolic link", inner: "symbolic link", file: "not a directory", strangersDir(t): "another user"} {
		if _, err := Create(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", dir, err, want)
		}
	}
}

func TestEverythingIsPrivate(t *testing.T) {
	r := newRegistry(t)
	state := filepath.Dir(r.root.Name())
	os.Chmod(r.root.Name(), 0o755)
	must(Open(state)).Close()
	defer must(r.Entry("web", NewID()).Claim(running(), "", false)).Finish(ended())
	filepath.WalkDir(state, func(path string, entry fs.DirEntry, _ error) error {
		if mode := must(entry.Info()).Mode(); mode&0o077 != 0 && mode&fs.ModeSocket == 0 {
			t.Errorf("%s has mode %v", path, mode)
		}
		return nil
	})
}

func TestDefaultDir(t *testing.T) {
	mine, theirs, shared := t.TempDir(), strangersDir(t), "/tmp/contain-"+strconv.Itoa(os.Geteuid())
	for _, test := range []struct{ own, xdg, home, want string }{
		{"/a/link/", mine, mine, "/a/link"},
		{"state", "", "", must(os.Getwd()) + "/state"},
		{"", mine + "/new", mine, mine + "/new/contain"},
		{"", "relative", mine, mine + "/.local/state/contain"},
		{"", theirs + "/new", theirs, shared},
		{"", "", "", shared},
	} {
		t.Setenv("CONTAIN_STATE_DIR", test.own)
		t.Setenv("XDG_STATE_HOME", test.xdg)
		t.Setenv("HOME", test.home)
		if got := must(DefaultDir()); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
