package bench_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

const mebibyte, gibibyte = 1 << 20, 1 << 30

func BenchmarkThroughput(b *testing.B) {
	source := "head -c " + strconv.Itoa(gibibyte) + " /dev/zero"
	pipeline := func(name, script string) testbed.Contender {
		return testbed.Program(b, name, "", "sh", "-c", script+" | cat >/dev/null", testbed.Contain(b))
	}
	b.Run("direct", func(b *testing.B) {
		testbed.Compare(b, 5, pipeline("contain", `"$0" run `+source), pipeline("bare", source))
	})
	b.Run("relayed", func(b *testing.B) {
		testbed.Compare(b, 5, pipeline("contain", `"$0" run --idle-timeout 1h `+source), pipeline("cat", source+" | cat"))
	})
}

// sum adds up the lines that begin with one of keys, in the files of pid that match pattern.
func sum(pid int, pattern string, keys ...string) (total float64) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/%s", pid, pattern))
	for _, file := range files {
		data, _ := os.ReadFile(file)
		for line := range strings.Lines(string(data)) {
			if fields := strings.Fields(line); len(fields) > 1 && slices.Contains(keys, fields[0]) {
				n, _ := strconv.ParseFloat(fields[1], 64)
				total += n
			}
		}
	}
	return total
}

// settle starts contain on a script, and returns it and its supervisor when the script is through.
func settle(b *testing.B, flags, script string) (host, supervisor int) {
	o := testbed.Observe(b)
	args := slices.Concat([]string{"run"}, strings.Fields(flags), []string{testbed.Fixture(b), o.Dir}, strings.Fields(script+" publish leader await exit"))
	cmd := exec.Command(testbed.Contain(b), args...)
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	leader, _ := procfs.ReadStat(o.Await("leader").PID)
	b.Cleanup(func() { o.Tell("exit"); cmd.Wait() })
	return cmd.Process.Pid, leader.Parent
}

func BenchmarkMemoryByOutput(b *testing.B) {
	for b.Loop() {
		for name, size := range map[string]int{"100MiB": 100 * mebibyte, "1GiB": gibibyte} {
			host, supervisor := settle(b, "--idle-timeout 1h", "flood "+strconv.Itoa(size))
			b.ReportMetric(sum(host, "status", "RssAnon:")/1024, "host-MiB/"+name)
			b.ReportMetric(sum(supervisor, "status", "RssAnon:")/1024, "supervisor-MiB/"+name)
		}
	}
	b.ReportMetric(0, "ns/op")
}

func BenchmarkSleepingWorkload(b *testing.B) {
	const watch = 10 * time.Second
	for b.Loop() {
		plainHost, plainSupervisor := settle(b, "", "")
		host, supervisor := settle(b, "--timeout 1h", "")
		switches := func(pid int) float64 { return sum(pid, "task/*/status", "voluntary_ctxt_switches:") }
		time.Sleep(time.Second) // the runtime's monitor thread takes this long to go to sleep
		before := switches(host) + switches(supervisor)
		time.Sleep(watch)
		b.ReportMetric(switches(host)+switches(supervisor)-before, "wake-ups/10s")
		b.ReportMetric(sum(plainSupervisor, "status", "Threads:"), "supervisor-threads")
		b.ReportMetric(sum(plainHost, "status", "Threads:"), "host-threads")
		b.ReportMetric(sum(supervisor, "smaps_rollup", "Private_Clean:", "Private_Dirty:")/1024, "supervisor-private-MiB")
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkCommandsAtOnce runs itself as a user with 1,024 tasks, and there starts commands until one is refused.
func BenchmarkCommandsAtOnce(b *testing.B) {
	const limited, started = "CONTAIN_TEST_LIMITED", "started\n"
	if os.Getenv(limited) != "" {
		for contain.Command("sleep", "100").Start() == nil {
			fmt.Print(started)
		}
		return
	}
	self := filepath.Join(testbed.Dir(b), "bench")
	testbed.Check(b, exec.Command("cp", os.Args[0], self).Run())
	for b.Loop() {
		account := testbed.NewAccount(b)
		cmd := exec.Command("env", limited+"=1", self, "-test.run=^$", "-test.bench=CommandsAtOnce", "-test.benchtime=1x")
		out, _ := account.Run(cmd, "ulimit -u 1024").Output() // it may itself be refused a thread in the end
		b.ReportMetric(float64(strings.Count(string(out), started)), "commands")
		testbed.Await(b, "the commands to end with their host", func() bool { return len(account.Processes()) == 0 })
	}
	b.ReportMetric(0, "ns/op")
}

func BenchmarkThousandRuns(b *testing.B) {
	descriptors := func() int { entries, _ := os.ReadDir("/proc/self/fd"); return len(entries) }
	for b.Loop() {
		goroutines, open := runtime.NumGoroutine(), descriptors()
		for range 1000 {
			cmd := contain.CommandContext(b.Context(), "echo")
			cmd.Stdin, cmd.Stdout, cmd.IdleTimeout = strings.NewReader("x"), io.Discard, time.Hour
			testbed.Time(b, cmd.Run)
		}
		time.Sleep(100 * time.Millisecond) // the last run's goroutines are returning
		b.ReportMetric(float64(runtime.NumGoroutine()-goroutines), "goroutines-gained")
		b.ReportMetric(float64(descriptors()-open), "descriptors-gained")
	}
	b.ReportMetric(0, "ns/op")
}
