package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/sys/procfs"
)

// HidePIDs is the step for [Under] that hides what a user may not trace. It is
// hidepid=2, in a spelling that only kernels with options for each mount accept.
const HidePIDs = "mount proc /proc hidepid=invisible"

// Under has the fixture take steps, such as "ulimit -n 64", and then become cmd.
func Under(t testing.TB, cmd *exec.Cmd, steps string) *exec.Cmd {
	t.Helper()
	cmd.Args = slices.Concat([]string{Fixture(t), "/"}, strings.Fields(steps), []string{"exec", cmd.Path}, cmd.Args[1:])
	cmd.Path = cmd.Args[0]
	return cmd
}

// NeedMounts skips a test that cannot mount in a namespace of its own.
func NeedMounts(t testing.TB) {
	t.Helper()
	NeedRoot(t)
	if output, err := exec.Command(Fixture(t), strings.Fields("/ "+HidePIDs)...).CombinedOutput(); err != nil {
		Skip(t, "needs a mount namespace with a /proc of its own: "+string(output))
	}
}

// SmallDisk returns a directory on a file system of that many bytes, which is
// mounted in a namespace of its own.
func SmallDisk(t testing.TB, size int) string {
	t.Helper()
	NeedMounts(t)
	o, dir := Observe(t), Dir(t)
	o.Play("mount tmpfs " + dir + " size=" + strconv.Itoa(size) + " publish holder hang")
	return filepath.Join("/proc", strconv.Itoa(o.Await("holder").PID), "root", dir)
}

// Play starts the fixture outside any workload, until the test ends or stop is called.
func (o *Observer) Play(script string) (stop func()) {
	o.t.Helper()
	argv := o.Argv(script)
	cmd := exec.Command(argv[0], argv[1:]...)
	// Where sessions share the processors out, it gets as much as a workload.
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setsid: true}
	Check(o.t, cmd.Start())
	stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	o.t.Cleanup(stop)
	return stop
}

// Busy occupies the processors of the fixture's step "pin", and no others, until the test ends.
func Busy(t testing.TB) {
	t.Helper()
	o := Observe(t)
	for _, name := range []string{"first", "second"} {
		o.Play("pin publish " + name + " spin 100s")
		o.Await(name)
	}
}

// Asleep reports whether no thread of the process has anything to do.
func (p *Process) Asleep() bool { return p.allThreads('S') }

// Suspend stops the process, and waits until that has taken effect.
func (p *Process) Suspend(t testing.TB) {
	t.Helper()
	p.Signal(syscall.SIGSTOP)
	Await(t, p.Name+" to stop", p.Suspended)
}

// Suspended reports whether a signal has stopped the process.
func (p *Process) Suspended() bool { return !p.Exited() && p.allThreads('T') }

func (p *Process) allThreads(state byte) bool {
	files, _ := filepath.Glob("/proc/" + strconv.Itoa(p.PID) + "/task/*/stat") // the pattern is sound
	return !slices.ContainsFunc(files, func(file string) bool {
		data, _ := procfs.ReadFile(file) // a thread that has gone does not parse
		stat, err := procfs.ParseStat(data)
		return err == nil && stat.State != state
	})
}
