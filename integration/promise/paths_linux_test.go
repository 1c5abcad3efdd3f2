package promise

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// The low numbers are those of contain's own descriptors, the lease among them.
// Others are cgroup files that the Go runtime reads, so this must not run as root.
func TestDescriptorThatWasNeverOpenedIsRefused(t *testing.T) {
	for _, fd := range descriptor.Inherited() { // what the test was given would really be open
		syscall.CloseOnExec(fd)
	}
	t.Parallel()
	for _, flag := range []string{
		"run --report", "run --events", "run --resources", "run --cgroup-parent", "run --sandbox --read", "run --sandbox --write",
		"start --name a --report", "start --name a --events",
	} {
		for name, spelling := range map[string]string{"dev": "/dev/fd/%d", "proc": "/proc/self/fd/%d", "link": "link-%d"} {
			t.Run(flag+" "+name, func(t *testing.T) {
				t.Parallel()
				s := newShell(t)
				s.prepare = func(cmd *exec.Cmd) { testbed.Unprivileged(cmd) }
				if strings.Contains(flag, "--sandbox") {
					if trial := s.begin("run --sandbox -- true", "").wait(); trial.status != 0 {
						testbed.Skip(t, "needs a sandbox: "+trial.stderr)
					}
				}
				for fd := 3; fd <= 12; fd++ {
					path := fmt.Sprintf(spelling, fd)
					if name == "link" {
						testbed.Check(t, os.Symlink(fmt.Sprint("/dev/fd/", fd), s.Path(path)))
					}
					run := s.begin(flag+" "+path, "touch ran").want(125)
					if s.Has("ran") || !strings.Contains(run.stderr, path) || strings.Contains(run.stderr, "\n") {
						t.Fatalf("%s: want one line that names it, before anything runs; got %q", path, run.stderr)
					}
				}
			})
		}
	}
	t.Run("one that was opened is used", func(t *testing.T) {
		s := newShell(t)
		file := s.file()
		defer file.Close()
		run := s.command("run --report /dev/fd/8", "exit 0")
		run.cmd.ExtraFiles = []*os.File{8 - 3: file}
		run.start().want(0)
		if result := testbed.ReadReport(t, file.Name()); result.Reason != report.Exit {
			t.Errorf("the reason is %s", result.Reason)
		}
	})
}

func TestFullDeviceIsNamedOnce(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--events", "--report"} {
		for _, script := range []string{"exit 0", "exit 7"} {
			t.Run(flag+" "+script, func(t *testing.T) {
				newShell(t).begin("run "+flag+" /dev/full", script).want(125).wantOneLine("no space left on device")
			})
		}
	}
}
