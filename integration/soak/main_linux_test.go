// Package soak_test looks for what is left after many workloads, after a kill at
// any moment, and after running out of something. "go test" runs a slice of it,
// and "make soak" the whole.
package soak_test

import (
	"crypto/rand"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

var (
	whole     = flag.Bool("whole", false, "run the whole soak, not a slice")
	workloads = flag.Int("workloads", 1_000_000, "how many the whole soak runs")
	brief     = flag.Int("brief", 1, "how many are brief shell scripts, for each that is drawn from all kinds")
	progress  = flag.String("progress", "", "`file` that holds how many have passed, from which the whole soak resumes")
	seed      = flag.Uint64("seed", 1, "seed of the random choices")
)

func TestMain(m *testing.M) { testbed.Main(m) }

// A field is where workloads run, and can be searched for their remains.
type field struct {
	dir     string
	tmp     string // contain's $TMPDIR
	state   string
	program string // the fixture, under a name with which no other process's begins
	parent  cgroup.Group
}

func newField(t *testing.T) *field {
	f := &field{dir: testbed.Dir(t), tmp: testbed.Dir(t), state: testbed.Dir(t) + "/state", parent: testbed.Cgroup(t)}
	f.program = filepath.Join(f.dir, "s"+rand.Text()[:9])
	testbed.Check(t, os.Symlink(testbed.Fixture(t), f.program))
	t.Cleanup(func() {
		os.WriteFile(filepath.Join(f.dir, "enough"), nil, 0o644)
		for _, s := range f.processes() {
			kill(s)
		}
	})
	return f
}

func (f *field) processes() (found []procfs.Stat) {
	for s := range procfs.All() {
		if strings.HasPrefix(s.Name, filepath.Base(f.program)) {
			found = append(found, s)
		}
	}
	return found
}

// remains lists the processes, zombies, cgroups, temporary files, sockets and mounts that are there.
func (f *field) remains() (left []string) {
	for _, s := range f.processes() {
		left = append(left, fmt.Sprintf("process %d in state %c", s.PID, s.State))
	}
	groups, _ := f.parent.Children()
	for _, group := range groups {
		left = append(left, string(group))
	}
	for _, pattern := range []string{f.tmp + "/*", f.dir + "/.contain-*"} {
		files, _ := filepath.Glob(pattern)
		left = append(left, files...)
	}
	filepath.WalkDir(f.state, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type() == fs.ModeSocket {
			left = append(left, path)
		}
		return nil
	})
	mounts, _ := procfs.Mounts()
	for _, m := range mounts {
		if strings.HasPrefix(m.Point, f.dir) || strings.HasPrefix(m.Point, f.tmp) || strings.HasPrefix(m.Point, f.state) {
			left = append(left, "a mount at "+m.Point)
		}
	}
	return left
}

func needSandbox(t *testing.T) {
	t.Helper()
	for _, p := range contain.Protections() {
		if !p.Available {
			testbed.Skip(t, "needs a sandbox: "+p.Detail)
		}
	}
}
