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
	compare(b, 500,
		command(b, "contain", testbed.Contain(b), "run", "--", "true"),
		command(b, "bwrap", strings.Fields("bwrap --dev-bind / / --unshare-pid --die-with-parent true")...),
		command(b, "timeout", "timeout", "60", "true"),
		command(b, "tini", "tini", "-s", "-g", "true"))
}

func plainExec(b *testing.B) contender {
	return contender{"exec", func() time.Duration { return timed(b, func() error { return exec.Command("/bin/true").Run() }) }}
}

func BenchmarkPool(b *testing.B) {
	for _, backend := range []report.Backend{report.Cgroup, report.Subreaper} {
		b.Run(string(backend), func(b *testing.B) {
			pool := contain.NewPool(1)
			defer pool.Close()
			compare(b, 2000,
				contender{"pool", func() time.Duration {
					return timed(b, func() error {
						cmd := contain.Command("/bin/true")
						cmd.Pool, cmd.Backend = pool, backend
						return cmd.Run()
					})
				}},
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
	compare(b, 2000,
		contender{"cgroup", func() time.Duration { return timed(b, inCgroup) }},
		plainExec(b))
}

// BenchmarkBesideACrowd times a run that has a leftover to find, beside 5,000
// unrelated processes and without them.
func BenchmarkBesideACrowd(b *testing.B) {
	for _, backend := range []string{"cgroup", "subreaper"} {
		b.Run(backend, func(b *testing.B) {
			run := command(b, "", testbed.Contain(b), "run", "--backend", backend, "--linger", "0", "--", "sh", "-c", "sleep 100 &").run
			typical := func() time.Duration {
				var times []time.Duration
				for range 100 {
					times = append(times, run())
				}
				return time.Duration(median(times) * float64(time.Millisecond))
			}
			compare(b, 3, contender{"crowded", func() time.Duration {
				defer endSleepers(b, startSleepers(b, "", 5000))
				return typical()
			}}, contender{"alone", typical})
		})
	}
}
