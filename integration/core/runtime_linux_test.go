package core_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestGoSettingsAreForTheCommand(t *testing.T) {
	// With --json, contain holds enough of this output to collect garbage.
	const script = `head -c 8M /dev/zero; echo "$GODEBUG $GOGC $GOMEMLIMIT $(env | grep -c HIDDEN) $(grep -zc 'GODEBUG\|GOGC\|GOMEM' /proc/$PPID/environ)" >&2`
	cmd := exec.Command(testbed.Contain(t), "run", "--json", "--max-output", "8M", "--", "sh", "-c", script)
	cmd.Env = append(os.Environ(), "GODEBUG=gctrace=1", "GOGC=90", "GOMEMLIMIT=1GiB")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	if out, err := cmd.Output(); err != nil || !strings.Contains(string(out), `"gctrace=1 90 1GiB 0 0\n"`) || stderr.Len() > 0 {
		t.Errorf("got %q, %q and %v", out[max(0, len(out)-200):], &stderr, err)
	}
}

func TestLimitThatCannotBeHadIsUnsupported(t *testing.T) {
	cmd := contain.Command("true")
	cmd.Backend = report.Subreaper
	cmd.Resources = &specs.LinuxResources{Memory: &specs.LinuxMemory{Limit: new(int64(1 << 30))}}
	err := cmd.Run()
	if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "SampledLimits") || strings.Contains(err.Error(), "--sampled") {
		t.Errorf("Run = %v", err)
	}
}
