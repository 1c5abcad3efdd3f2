// Package soak_test looks for what is left after many workloads, after a kill at
// any moment, and after running out of something. "go test" runs a slice of it,
// and "make soak" the whole.
package soak_test

import (
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/pidfd"
)

var (
	whole = flag.Bool("whole", false, "run the whole soak, not a slice")
	seed  = flag.Uint64("seed", 1, "seed of the random choices")
)

func TestMain(m *testing.M) { testbed.Main(m) }

// A field is where workloads run, and can be searched for their remains.
type field struct {
	dir     string
	program string // the fixture, under a name that no other process has
	parent  cgroup.Group
}

func newField(t *testing.T) *field {
	f := &field{dir: testbed.Dir(t), parent: testbed.Cgroup(t)}
	f.program = filepath.Join(f.dir, "s"+rand.Text()[:12])
	if err := os.Symlink(testbed.Fixture(t), f.program); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		os.WriteFile(filepath.Join(f.dir, "enough"), nil, 0o644)
		for _, s := range f.processes() {
			if p, err := pidfd.Open(s.PID); err == nil {
				if s.Current() {
					p.Signal(syscall.SIGKILL)
				}
				p.Close()
			}
		}
	})
	return f
}

func (f *field) processes() (found []procfs.Stat) {
	for s := range procfs.All() {
		if s.Name == filepath.Base(f.program) {
			found = append(found, s)
		}
	}
	return found
}

// remains lists the processes, zombies and cgroups that are there.
func (f *field) remains() (left []string) {
	for _, s := range f.processes() {
		left = append(left, fmt.Sprintf("process %d in state %c", s.PID, s.State))
	}
	groups, _ := f.parent.Children()
	for _, group := range groups {
		left = append(left, string(group))
	}
	return left
}
