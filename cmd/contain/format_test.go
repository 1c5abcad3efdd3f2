package main

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/report"
)

func TestFormats(t *testing.T) {
	for _, test := range [][2]string{
		{printable.Age(-time.Second), "0s"},
		{printable.Age(61 * time.Second), "1m01s"},
		{printable.Age(125 * time.Minute), "2h05m"},
		{printable.Age(49 * time.Hour), "2d01h"},
		{formatCPU(&report.Duration{Duration: 1234 * time.Millisecond}), "1.23s"},
		{formatMemory(nil), "-"},
		{formatMemory(new(uint64(0))), "0B"},
		{formatMemory(new(uint64(1023))), "1.0K"},
		{formatMemory(new(uint64(150 << 20))), "150M"},
		{formatMemory(new(uint64(math.MaxUint64))), "16E"},
		{formatCommand([]string{"sh", "-c", "echo it's", ""}), `sh -c 'echo it'\''s' ''`},
	} {
		if test[0] != test[1] {
			t.Errorf("got %q, want %q", test[0], test[1])
		}
	}
}

// Completion must offer nothing that the flag would refuse.
func TestOfferedValuesAreAccepted(t *testing.T) {
	flags, _ := startCommand().flags()
	for _, name := range []string{"backend", "idle-on", "leftovers", "network", "stop-signal", "stop-target"} {
		offered := candidates([]string{"start", "--" + name, ""})
		if len(offered) == 0 || slices.ContainsFunc(offered, func(value string) bool { return flags.Set(name, value) != nil }) {
			t.Errorf("--%s is offered %q", name, offered)
		}
	}
}

func FuzzCandidates(f *testing.F) {
	for _, line := range []string{"", "run --backend=", "start --ready-http http : //x ", "logs -n ", "run - -- =", "gc -\xff "} {
		f.Add(line)
	}
	f.Setenv("CONTAIN_STATE_DIR", f.TempDir())
	f.Fuzz(func(t *testing.T, line string) {
		if got := candidates(strings.Split(line, " ")); len(got) > 0 && got[0] == ":command" && len(got) != 2 {
			t.Errorf("%q gave %q", line, got)
		}
	})
}
