package bench_test

import (
	"errors"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func sleepers(b *testing.B, count int) (o *testbed.Observer, argv []string) {
	o = testbed.Observe(b)
	return o, []string{testbed.Fixture(b), o.Dir, "sleepers", strconv.Itoa(count - 1), "publish", "leader", "hang"}
}

func startSleepers(b *testing.B, backend report.Backend, count int) *contain.Cmd {
	o, argv := sleepers(b, count)
	cmd := contain.Command(argv[0], argv[1:]...)
	cmd.Backend, cmd.Grace, cmd.Stderr = backend, contain.NoGrace, os.Stderr
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	defer func() {
		if b.Failed() {
			cmd.Process.Kill()
			err := cmd.Wait()
			b.Logf("the workload ended with %v, and %d leftovers", err, cmd.Result.LeftoverCount)
		}
	}()
	o.Await("leader")
	return cmd
}

func endSleepers(b *testing.B, cmd *contain.Cmd) time.Duration {
	return testbed.Time(b, func() error {
		cmd.Process.Stop()
		if err := cmd.Wait(); cmd.Result.Reason != report.Canceled || cmd.Result.SurvivorCount > 0 {
			return err
		}
		return nil
	})
}

func ending(b *testing.B, name string, backend report.Backend, count int) testbed.Contender {
	return testbed.Contender{Name: name, Run: func() time.Duration { return endSleepers(b, startSleepers(b, backend, count)) }}
}

func BenchmarkEnd1000(b *testing.B) {
	unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	defer unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
	testbed.Compare(b, 15, ending(b, "contain", report.Cgroup, 1000), testbed.Contender{Name: "direct", Run: func() time.Duration {
		group := testbed.Cgroup(b)
		o, argv := sleepers(b, 1000)
		if _, err := group.StartProcess(argv[0], argv, nil); err != nil {
			b.Fatal(err)
		}
		o.Await("leader")
		return testbed.Time(b, func() error {
			for err := group.Kill(); ; _, err = syscall.Wait4(-1, nil, 0, nil) {
				if errors.Is(err, syscall.ECHILD) {
					return nil
				}
			}
		})
	}})
}

func BenchmarkEnd10000(b *testing.B) {
	for _, backend := range []report.Backend{report.Cgroup, report.Subreaper} {
		b.Run(string(backend), func(b *testing.B) {
			testbed.Compare(b, 5, ending(b, "10000", backend, 10000), ending(b, "1000", backend, 1000))
		})
	}
}
