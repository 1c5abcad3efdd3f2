package core_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

// BenchmarkJSONMemory gives the peak memory as a multiple of the output that is kept.
// Zeros are the worst case: each takes six bytes of JSON.
func BenchmarkJSONMemory(b *testing.B) {
	const kept, target = 100 << 20, 3
	env := append(os.Environ(), "CONTAIN_STATE_DIR="+testbed.Dir(b)+"/state")
	contain := func(line string) *exec.Cmd {
		cmd := exec.Command(testbed.Contain(b), strings.Fields(line)...)
		cmd.Env = env
		return cmd
	}
	testbed.Check(b, contain("start --name job --empty --timeout 120").Run())
	b.Cleanup(func() { contain("stop job").Run() })
	for name, line := range map[string]string{"run": "run --json --max-output 1G", "exec": "exec --json --max-output 1G job", "plain": "run --max-output 1G"} {
		b.Run(name, func(b *testing.B) {
			var ratio float64
			for b.Loop() {
				cmd := contain(line + " -- head -c " + strconv.Itoa(kept) + " /dev/zero")
				testbed.Check(b, cmd.Run())
				ratio = max(ratio, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/kept)
			}
			b.ReportMetric(ratio, "x-kept")
			if ratio > target {
				b.Errorf("it took %.1f times the output that it kept, and the target is %d", ratio, target)
			}
		})
	}
}
