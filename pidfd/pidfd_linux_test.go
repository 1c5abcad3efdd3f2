package pidfd_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/internal/test/testbed/refuse"
	"github.com/contain/contain/pidfd"
)

func TestHandleFollowsOneProcess(t *testing.T) {
	for name, refused := range map[string][]string{
		"pidfd":          nil,
		"no_pidfd_open":  {"pidfd_open"},
		"no_pidfd_calls": {"pidfd_open", "pidfd_send_signal"},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.Command("sleep", "100")
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			defer cmd.Process.Kill()
			runtime.LockOSThread() // the filter goes with this thread when the test ends
			if err := refuse.Calls(refused...); err != nil {
				t.Fatal(err)
			}
			p, err := pidfd.Open(cmd.Process.Pid)
			if err != nil {
				t.Fatal(err)
			}
			defer p.Close()

			cancelled, cancel := context.WithCancel(t.Context())
			cancel()
			if err := p.Wait(cancelled); p.Exited() || !errors.Is(err, context.Canceled) {
				t.Fatalf("while alive: Exited = %t, Wait = %v", p.Exited(), err)
			}
			if err := p.Signal(syscall.SIGTERM); err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience())
			defer cancel()
			if err := p.Wait(ctx); err != nil || !p.Exited() {
				t.Fatalf("after SIGTERM: Wait = %v, Exited = %t", err, p.Exited())
			}
			if err := cmd.Wait(); err == nil || err.Error() != "signal: terminated" {
				t.Errorf("the parent's Wait = %v, want the status untouched", err)
			}
			if err := p.Signal(syscall.SIGTERM); !errors.Is(err, os.ErrProcessDone) {
				t.Errorf("Signal after the reap = %v", err)
			}
			if _, err := pidfd.Open(cmd.Process.Pid); !errors.Is(err, os.ErrProcessDone) {
				t.Errorf("Open after the reap = %v", err)
			}
		})
	}
}

func TestOpenRefusesGroups(t *testing.T) {
	for _, pid := range []int{0, -1} {
		if _, err := pidfd.Open(pid); err == nil {
			t.Errorf("Open(%d) succeeded", pid)
		}
	}
}
