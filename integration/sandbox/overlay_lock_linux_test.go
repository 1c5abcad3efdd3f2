package sandbox_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/helper/headstart"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/overlay"
)

// A child that another goroutine has forked has a copy of each of the host's descriptors until it execs.
func TestOverlayIsFreeBesideAFork(t *testing.T) {
	needSandbox(t)
	bash := needProgram(t, "bash")
	for name, program := range map[string]string{"ended": "true", "not started": "/no/such/program"} {
		t.Run(name, func(t *testing.T) {
			o, state := testbed.Observe(t), testbed.Dir(t)
			t.Setenv("XDG_STATE_HOME", state)
			cmd := contain.Command(program)
			cmd.Dir, cmd.Sandbox, cmd.Supervisor = testbed.Dir(t), &contain.Sandbox{Overlay: "try"}, o.Path("late")
			testbed.WriteProgram(t, cmd.Supervisor, fmt.Appendf(nil, "#!%s --norc\n%q %q await copied && exec -a %s %q\n",
				bash, testbed.Fixture(t), o.Dir, headstart.Role, testbed.Contain(t)))
			result := make(chan error, 1)
			go func() { result <- cmd.Run() }()
			testbed.Await(t, "the host to open the lock", func() bool { return copyDescriptor(t, state+"/contain/overlays/try/lock") })
			o.Tell("copied")
			if err := testbed.Receive(t, "the run to end", result); (err == nil) != (program == "true") {
				t.Fatal(err)
			}
			testbed.Check(t, overlay.Discard("try"))
		})
	}
}

// copyDescriptor keeps a copy of this process's descriptor for path, if it has one, until the test ends.
func copyDescriptor(t *testing.T, path string) (found bool) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if target, _ := os.Readlink(link); target == path {
			fd, _ := strconv.Atoi(filepath.Base(link))
			copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
			testbed.Check(t, err)
			t.Cleanup(func() { unix.Close(copied) })
			return true
		}
	}
	return false
}
