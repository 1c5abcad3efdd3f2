package testbed

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sys/procfs"
)

// An Account is a user ID that one test has to itself. So its limit on
// processes counts nobody else's, and whatever runs under it is that test's.
type Account struct {
	ID int

	t      testing.TB
	state  string
	cgroup *os.File
}

// NewAccount reserves an unused ID, and kills what runs under it when the test ends.
func NewAccount(t testing.TB) *Account {
	t.Helper()
	NeedRoot(t)
	a := &Account{t: t, state: Dir(t) + "/state"}
	Await(t, "an unused user ID", func() bool {
		a.ID = 40000 + rand.N(20000) // within the range that a container maps
		if _, err := user.LookupId(strconv.Itoa(a.ID)); err == nil {
			return false
		}
		reservation, err := net.Listen("unix", "@contain-test-user-"+strconv.Itoa(a.ID))
		if err != nil {
			return false
		}
		t.Cleanup(func() { reservation.Close() })
		return len(a.Processes()) == 0
	})
	t.Cleanup(a.killAll)
	return a
}

// StateDir is where the account's named workloads are registered.
func (a *Account) StateDir() string { return a.state }

// Delegate gives the account a cgroup, in which its commands start from then on.
func (a *Account) Delegate() cgroup.Group {
	a.t.Helper()
	group := Cgroup(a.t)
	for _, name := range []string{".", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"} {
		Check(a.t, os.Chown(group.File(name), a.ID, a.ID))
	}
	var err error
	a.cgroup, err = os.Open(string(group))
	Check(a.t, err)
	a.t.Cleanup(func() { a.cgroup.Close() })
	return group
}

// Run has cmd run under the account, after steps that are taken as root: see [Under].
func (a *Account) Run(cmd *exec.Cmd, steps string) *exec.Cmd {
	a.t.Helper()
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	if a.cgroup != nil {
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(a.cgroup.Fd())
	}
	cmd.Env = append(cmd.Environ(), "CONTAIN_STATE_DIR="+a.state)
	return Under(a.t, cmd, steps+" become "+strconv.Itoa(a.ID))
}

// Processes lists those that run under the account, zombies included.
func (a *Account) Processes() (found []procfs.Stat) {
	line := fmt.Appendf(nil, "\nUid:\t%d\t", a.ID)
	entries, _ := os.ReadDir("/proc") // part of the list is better than none
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if status, _ := procfs.ReadFile("/proc/" + entry.Name() + "/status"); bytes.Contains(status, line) {
			if stat, err := procfs.ReadStat(pid); err == nil {
				found = append(found, stat)
			}
		}
	}
	return found
}

func (a *Account) killAll() {
	Await(a.t, "the account's processes to die", func() bool {
		living := slices.DeleteFunc(a.Processes(), func(s procfs.Stat) bool { return !s.Alive() })
		for _, s := range living {
			if h, err := openHandle(s.PID); err == nil {
				if s.Current() {
					h.Kill()
				}
				h.close()
			}
		}
		return len(living) == 0
	})
}
