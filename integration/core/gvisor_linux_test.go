package core_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// gVisor refuses the flag with which the sandbox would rather install its filter.
func TestSandboxWhereSeccompTakesNoFlags(t *testing.T) {
	testbed.NeedSandbox(t)
	filters := func(flags string) int {
		r := prepare(t, flags, "")
		r.cmd.Args = append(r.cmd.Args[:len(r.cmd.Args)-2], "sed", "-n", `s/Seccomp_filters:\s*//p`, "/proc/self/status")
		r.cmd.Dir = r.Dir
		r.behind(r.Argv("refuse seccomp-flags")...).start().expect(0, report.Exit)
		count, err := strconv.Atoi(strings.TrimSpace(r.stdout.String()))
		testbed.Check(t, err)
		return count
	}
	if outside, inside := filters(""), filters("--sandbox"); inside != outside+1 {
		t.Errorf("%d filters outside the sandbox, and %d inside", outside, inside)
	}
}
