package darwin_test

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/contain/contain/darwin"
	"github.com/contain/contain/internal/test/testbed"
)

// What every system has is tested through internal/sys/proc. These are the claims
// about macOS alone.

func startSleeper(t *testing.T) darwin.Process {
	t.Helper()
	cmd := exec.Command("/bin/sleep", "100")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		cmd.Process.Kill()
		cmd.Wait()
	})
	p, err := darwin.Find(cmd.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestGroupOfZombiesIsDone(t *testing.T) {
	p := startSleeper(t)
	if err := darwin.SignalGroup(p.PID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	testbed.Await(t, "the sleeper to be a zombie", func() bool {
		now, _ := darwin.Find(p.PID)
		return now.State == darwin.Zombie
	})
	if err := darwin.SignalGroup(p.PID, syscall.SIGKILL); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("got %v, want os.ErrProcessDone", err)
	}
}

func TestUniqueIDsLinkChildToParent(t *testing.T) {
	self, err := darwin.Find(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	if child := startSleeper(t); self.UniqueID == 0 || child.ParentUniqueID != self.UniqueID || child.UniqueID <= self.UniqueID {
		t.Errorf("parent %+v, child %+v", self, child)
	}
}

func TestListHasOtherUsersProcesses(t *testing.T) {
	list, err := darwin.List()
	if err != nil || !slices.ContainsFunc(list, func(p darwin.Process) bool { return p.PID == 1 && p.User == 0 && p.Name == "launchd" }) {
		t.Errorf("launchd is not among %d processes (%v)", len(list), err)
	}
}
