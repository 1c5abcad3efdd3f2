package sandbox_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

// compareFlags runs a command under two sets of flags.
func compareFlags(b *testing.B, rounds int, dir, peer, flags string, command ...string) {
	needSandbox(b)
	home := testbed.Dir(b)
	under := func(name, flags string) testbed.Contender {
		c := testbed.Timed(b, name, func() error {
			cmd := exec.Command(testbed.Contain(b), append(strings.Fields("run "+flags), command...)...)
			cmd.Dir, cmd.Env = dir, append(os.Environ(), "HOME="+home, "XDG_CACHE_HOME=", "XDG_STATE_HOME=")
			if output, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w\n%s", flags, err, output)
			}
			return nil
		})
		c.Run() // which fills the caches
		return c
	}
	testbed.Compare(b, rounds, under("with", flags), under("without", peer))
}

// BenchmarkProfile starts the profile and a plain sandbox. The target for the ratio is 1.5.
func BenchmarkProfile(b *testing.B) {
	compareFlags(b, 100, newRepository(b, 1000), "--sandbox", "--profile dev", "/bin/true")
}

// BenchmarkGoBuild builds a changed program, with a warm cache and with none. The
// targets for the ratios are 1.15 under an overlay and 1.3 with explanations.
func BenchmarkGoBuild(b *testing.B) {
	needProgram(b, "go")
	dir := testbed.Dir(b)
	writeFile(b, dir+"/go.mod", "module hello\n")
	const build = `echo "package main; import \"fmt\"; func main() { fmt.Println($(date +%N | sed s/^/1/)) }" >main.go; go build`
	for _, flag := range []string{"--overlay bench", "--explain"} {
		for _, cache := range []struct {
			name, setting string
			rounds        int
		}{{"warm", "", 20}, {"cold", "export GOCACHE=/tmp/cache; ", 2}} {
			b.Run(strings.Fields(flag)[0][2:]+"/"+cache.name, func(b *testing.B) {
				compareFlags(b, cache.rounds, dir, "--profile dev", "--profile dev "+flag, "sh", "-ec", cache.setting+build)
			})
		}
	}
}
