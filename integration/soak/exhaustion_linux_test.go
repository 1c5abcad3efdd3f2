package soak_test

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

func TestCommandOutOfDescriptors(t *testing.T) {
	f, failures := newField(t), 0
	limited := func(limit int, args ...string) *exec.Cmd {
		return exec.Command("sh", append([]string{"-c", `ulimit -n $0 && exec "$@"`, strconv.Itoa(limit), testbed.Contain(t)}, args...)...)
	}
	for limit := 10; limit <= 40; limit++ { // with fewer, the Go runtime itself may die
		// A shell is the workload, since a fixture needs descriptors of its own.
		cmd := limited(limit, "run", "-q", "--linger", "0", "--grace", "10ms", "--idle-timeout", "1h", "--report", filepath.Join(f.dir, "report"),
			"--cgroup-parent", string(f.parent), "--", "sh", "-c", "setsid sleep 100 &")
		var out []byte
		err := testbed.Within(t, "contain to return", func() (err error) { out, err = cmd.CombinedOutput(); return err })
		if left := f.remains(); len(left) > 0 {
			t.Fatalf("with %d descriptors: left %v after %s", limit, left, out)
		}
		if err == nil {
			continue
		}
		if failures++; limit == 40 || cmd.ProcessState.ExitCode() != 125 || strings.Count(string(out), "\n") != 1 || !strings.Contains(string(out), "too many open files") {
			t.Errorf("with %d descriptors: %v: %s", limit, err, out)
		}
	}
	if failures == 0 {
		t.Error("no limit was too low")
	}
}

func TestHostOutOfDescriptors(t *testing.T) {
	f, before := newField(t), countDescriptors()
	var saved syscall.Rlimit
	syscall.Getrlimit(syscall.RLIMIT_NOFILE, &saved)
	syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 200, Max: saved.Max})
	defer syscall.Setrlimit(syscall.RLIMIT_NOFILE, &saved)

	for spare := 0; ; spare++ {
		var hoard []int
		for fd, err := syscall.Dup(2); err == nil; fd, err = syscall.Dup(2) {
			syscall.CloseOnExec(fd)
			hoard = append(hoard, fd)
		}
		for _, fd := range hoard[:spare] {
			syscall.Close(fd)
		}
		cmd := contain.Command(f.program, f.dir, "detached", "[", "hang", "]")
		cmd.CgroupParent, cmd.Linger, cmd.Stdin, cmd.Stdout = string(f.parent), contain.NoLinger, strings.NewReader("x"), io.Discard
		err := cmd.Run()
		for _, fd := range hoard[spare:] {
			syscall.Close(fd)
		}
		if left, now := f.remains(), countDescriptors(); len(left) > 0 || now > before || (err != nil && !errors.Is(err, syscall.EMFILE)) || (err == nil && spare == 0) {
			t.Fatalf("with %d to spare: %v; left %v, and %d descriptors after %d", spare, err, left, now, before)
		}
		if err == nil {
			return
		}
	}
}

func TestOutOfDisk(t *testing.T) {
	testbed.NeedRoot(t)
	f := newField(t)
	disk := filepath.Join(f.dir, "disk")
	os.Mkdir(disk, 0o755)
	// The workload fills a small file system, in a mount namespace of the test's own.
	const script = `mount -t tmpfs -o size=64k none "$0" && cd "$0" && echo old >kept && { "$@"; echo "status $?"; ls -A; cat kept; }`
	for flag, want := range map[string]string{
		"--report=kept":     "status 125\nfiller\nkept\nold\n",
		"--events=events":   "status 125\nevents\nfiller\nkept\nold\n",
		"--idle-timeout=1h": "status 125\nfiller\nkept\nold\n",
	} {
		workload := `head -c 1M /dev/zero >filler 2>&-; "$0" "$1" sleepers 40 flood 10000`
		redirect := `exec "$0" "$@" >/dev/null`
		if strings.Contains(flag, "idle") {
			redirect = `exec "$0" "$@" >>filler`
		}
		cmd := exec.Command("unshare", "--mount", "sh", "-c", script, disk, "sh", "-c", redirect, testbed.Contain(t),
			"run", "-q", flag, "--linger", "0", "--grace", "0", "--cgroup-parent", string(f.parent), "--", "sh", "-c", workload, f.program, f.dir)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		out, _ := cmd.Output()
		if left := f.remains(); string(out) != want || !strings.Contains(stderr.String(), "no space left on device") || len(left) > 0 {
			t.Errorf("%s: got %q and %q; left %v", flag, out, &stderr, left)
		}
	}
}
