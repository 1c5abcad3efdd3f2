package bench_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func BenchmarkRunTrue(b *testing.B) {
	testbed.Compare(b, 500,
		testbed.Program(b, "contain", "", testbed.Contain(b), "run", "--", "true"),
		testbed.Program(b, "bwrap", "", strings.Fields("bwrap --dev-bind / / --unshare-pid --die-with-parent true")...),
		testbed.Program(b, "timeout", "", "timeout", "60", "true"),
		testbed.Program(b, "tini", "", "tini", "-s", "-g", "true"))
}

func plainExec(b *testing.B) testbed.Contender {
	return testbed.Timed(b, "exec", func() error { return exec.Command("/bin/true").Run() })
}

func BenchmarkLibraryRun(b *testing.B) {
	testbed.Compare(b, 500, testbed.Timed(b, "contain", func() error { return contain.Command("/bin/true").Run() }), plainExec(b))
}

func BenchmarkPool(b *testing.B) {
	for _, backend := range []report.Backend{report.Cgroup, report.Subreaper} {
		b.Run(string(backend), func(b *testing.B) {
			pool := contain.NewPool(1)
			defer pool.Close()
			testbed.Compare(b, 2000,
				testbed.Timed(b, "pool", func() error {
					cmd := contain.Command("/bin/true")
					cmd.Pool, cmd.Backend = pool, backend
					return cmd.Run()
				}),
				plainExec(b))
		})
	}
}

// BenchmarkPoolFloor times what the kernel alone asks for a workload's cgroup, with no supervisor.
func BenchmarkPoolFloor(b *testing.B) {
	group := testbed.Cgroup(b).Child("workload")
	leaf := group.Child("leaf")
	inCgroup := func() error {
		if err := errors.Join(os.Mkdir(string(group), 0o755), os.Mkdir(string(leaf), 0o755)); err != nil {
			return err
		}
		dir, err := syscall.Open(string(leaf), syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		cmd := exec.Command("/bin/true")
		cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: dir}
		err = errors.Join(cmd.Run(), syscall.Close(dir))
		_, unread := group.Counters("cpu.stat")
		return errors.Join(err, unread, leaf.Remove(), group.Remove())
	}
	testbed.Compare(b, 2000, testbed.Timed(b, "cgroup", inCgroup), plainExec(b))
}

// BenchmarkBesideACrowd times a run that has a leftover to find, beside 5,000
// unrelated processes and without them.
func BenchmarkBesideACrowd(b *testing.B) {
	for _, backend := range []string{"cgroup", "subreaper"} {
		b.Run(backend, func(b *testing.B) {
			run := testbed.Program(b, "", "", testbed.Contain(b), "run", "--backend", backend, "--linger", "0", "--", "sh", "-c", "sleep 100 &").Run
			typical := func() time.Duration {
				var times []time.Duration
				for range 100 {
					times = append(times, run())
				}
				return testbed.Median(times)
			}
			testbed.Compare(b, 3, testbed.Contender{Name: "crowded", Run: func() time.Duration {
				defer endSleepers(b, startSleepers(b, "", 5000))
				return typical()
			}}, testbed.Contender{Name: "alone", Run: typical})
		})
	}
}
