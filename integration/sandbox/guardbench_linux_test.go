package sandbox_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain/internal/sandbox/protect"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

// newRepository makes one with committed files, 20 to a directory, and a secret.
func newRepository(b *testing.B, files int) string {
	needSandbox(b)
	needProgram(b, "git")
	b.Setenv("XDG_STATE_HOME", testbed.Dir(b))
	dir := testbed.Dir(b)
	for i := range files {
		leaf := fmt.Sprintf("%s/%d/%d/%d", dir, i/8000, i/400, i/20)
		if i%20 == 0 {
			testbed.Check(b, os.MkdirAll(leaf, 0o755))
		}
		testbed.Check(b, os.WriteFile(fmt.Sprint(leaf, "/", i, ".go"), nil, 0o644))
	}
	testbed.Program(b, "setup", dir, "sh", "-ec", `git init -q; git add -A
		git -c user.name=a -c user.email=a@example.com commit -qm first --allow-empty; echo A=1 >.env`).Run()
	return dir
}

// BenchmarkProtection runs a sandbox in a large repository, against git status and
// one sandbox in a small repository together. The target for the ratio is 1.
func BenchmarkProtection(b *testing.B) {
	run := []string{testbed.Contain(b), "run", "--sandbox", "/bin/true"}
	small := testbed.Program(b, "small", newRepository(b, 0), run...)
	for _, files := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) {
			dir := newRepository(b, files)
			status := testbed.Program(b, "status", dir, "git", "status", "-s")
			testbed.Compare(b, 20, testbed.Program(b, "sandbox", dir, run...), testbed.Timed(b, "status+small", func() error {
				status.Run()
				small.Run()
				return nil
			}), small)
		})
	}
}

// BenchmarkIdleGuard watches the guard of a sleeping workload in a large repository.
// The targets are no processor time, and 10 MB.
func BenchmarkIdleGuard(b *testing.B) {
	cmd := exec.Command(testbed.Contain(b), "run", "--sandbox", "sleep", "110")
	cmd.Dir = newRepository(b, 100_000)
	testbed.Check(b, cmd.Start())
	defer cmd.Wait()                       //nolint:errcheck // it is interrupted
	defer cmd.Process.Signal(os.Interrupt) //nolint:errcheck // or it has ended
	guard := guardOf(b, cmd.Dir)
	read := func(pattern string, each func(text string)) {
		names, _ := filepath.Glob(fmt.Sprint("/proc/", guard, pattern))
		for _, name := range names {
			text, _ := os.ReadFile(name)
			each(string(text))
		}
	}
	first := func(text string) (number float64) {
		_, err := fmt.Sscan(text, &number)
		testbed.Check(b, err)
		return number
	}
	used := func() (ms float64) {
		read("/task/*/schedstat", func(text string) { ms += first(text) / 1e6 })
		return ms
	}
	time.Sleep(5 * time.Second) // for its first looks
	before := used()
	for b.Loop() {
		time.Sleep(10 * time.Second)
	}
	b.ReportMetric((used()-before)/float64(b.N), "cpu-ms/10s")
	b.ReportMetric(first(string(procfs.Status(guard, "RssAnon")))/1000, "private-MB")
	watches := 0
	read("/fdinfo/*", func(text string) { watches += strings.Count(text, "inotify wd:") })
	b.ReportMetric(float64(watches), "watches")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkTooLarge times the refusal of a workspace with too many directories, against find.
func BenchmarkTooLarge(b *testing.B) {
	needSandbox(b)
	dir := testbed.Dir(b)
	for i := range protect.MaxDirectories {
		testbed.Check(b, os.MkdirAll(fmt.Sprint(dir, "/data/", i/1000, "/", i), 0o755))
	}
	testbed.Program(b, "remedy", dir, testbed.Contain(b), "run", "--sandbox", "--hide", "data", "true").Run()
	testbed.Compare(b, 3, testbed.Timed(b, "refusal", func() error {
		cmd := exec.Command(testbed.Contain(b), "run", "--sandbox", "true")
		cmd.Dir = dir
		if output, _ := cmd.CombinedOutput(); !strings.Contains(string(output), "--hide") {
			return fmt.Errorf("no remedy in %q", output)
		}
		return nil
	}), testbed.Program(b, "find", dir, "find", "-name", ".env"))
}
