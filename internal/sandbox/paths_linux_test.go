package sandbox

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
)

// maze makes a tree with every kind of symbolic link in it.
func maze(t testing.TB) string {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(root+"/a/b", 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(root+"/a/f", nil, 0o644); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"r": "a/b", "s": root + "/r", "a/u": "..", "l": "l", "d": "gone", "g": "a/f"} {
		if err := os.Symlink(text, filepath.Join(root, name)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func FuzzResolve(f *testing.F) {
	for _, name := range []string{".", "a//b/", "r/..", "s/../f", "a/u/a/u/g", "l", "d", "g/x", "a/f/..", "\x00"} {
		f.Add(name)
	}
	root := maze(f)
	f.Fuzz(func(t *testing.T, name string) {
		if name == "" || name[0] == '/' || name[len(name)-1] == '/' && !strings.HasSuffix(name, "b/") || len(name) > 64 {
			t.Skip("not a short relative name")
		}
		want, wantErr := filepath.EvalSymlinks(root + "/" + name)
		got, _, err := (&layout{links: map[string]string{}}).resolve(root, name)
		if (err == nil) != (wantErr == nil) || got != want {
			t.Errorf("resolve(%q) = %q, %v; want %q, %v", name, got, err, want, wantErr)
		}
	})
}

func TestResolveKeepsLinks(t *testing.T) {
	root, l := maze(t), &layout{links: map[string]string{}}
	if _, _, err := l.resolve(root, "s"); err != nil {
		t.Fatal(err)
	}
	if want := map[string]string{root + "/s": root + "/r", root + "/r": "a/b"}; !maps.Equal(l.links, want) {
		t.Errorf("links = %v, want %v", l.links, want)
	}
}

func TestHomeInsideSystemDirectoryStaysClosed(t *testing.T) {
	root, l := maze(t), &layout{links: map[string]string{}}
	l.openAround(opening{path: root, access: readable, dir: true}, []string{root + "/a/b"})
	if want := []opening{{path: root + "/a/f", access: readable}}; !slices.Equal(l.openings, want) {
		t.Errorf("openings = %v, want %v", l.openings, want)
	}
}

func TestView(t *testing.T) {
	ro := func(path string) opening { return opening{path: path, access: readable, dir: true} }
	rw := func(path string) opening { return opening{path: path, access: writable, dir: true} }
	for name, c := range map[string]struct {
		openings []opening
		want     string
	}{
		"a private /tmp":        {[]opening{rw("/w")}, "rw:/tmp rw:/w"},
		"a path in /tmp":        {[]opening{ro("/tmp/r")}, "rw:/tmp ro:/tmp/r"},
		"a shared /tmp":         {[]opening{ro("/tmp")}, "ro:/tmp rw:/tmp/t"},
		"reading within writes": {[]opening{ro("/w/r"), ro("/w-r"), rw("/w"), ro("/w")}, "rw:/tmp rw:/w ro:/w-r"},
		"writing within reads":  {[]opening{rw("/r/w"), ro("/r")}, "ro:/r rw:/r/w rw:/tmp"},
		"everything":            {[]opening{ro("/"), ro("/usr"), rw("/w")}, "ro:/ rw:/tmp rw:/w"},
		"the host's /proc":      {[]opening{ro("/proc"), ro("/proc/1"), rw("/dev/pts")}, "rw:/tmp"},
	} {
		l := &layout{openings: c.openings}
		l.decideTmp()
		mounts, _ := l.view("/tmp/t", false)
		var binds []string
		for _, m := range mounts {
			if prefix := map[wire.MountKind]string{wire.ReadOnly: "ro:", wire.Writable: "rw:"}[m.Kind]; prefix != "" {
				binds = append(binds, prefix+m.Target)
			}
		}
		if got := strings.Join(binds, " "); got != c.want || mounts[0].Target != "/" {
			t.Errorf("%s: binds %q from %q on, want %q", name, got, mounts[0].Target, c.want)
		}
	}
}

func TestHoles(t *testing.T) {
	mounts := []procfs.Mount{{Point: "/", Type: "ext4"}, {Point: "/proc", Type: "proc"}, {Point: "/my groups", Type: "cgroup2"}}
	for path, want := range map[string]string{"/": "cgroup privileges", "/my groups/a": "cgroup", "/my": "", "/proc/sys": "privileges"} {
		l := &layout{openings: []opening{{path: "/", access: readable, dir: true}, {path: path, access: writable, dir: true, named: false}}}
		if got := missing(Decide(Machine{Landlock: 9}, Policy{}, l.holes(mounts))); got != want {
			t.Errorf("writing %q loses %q, want %q", path, got, want)
		}
	}
}
