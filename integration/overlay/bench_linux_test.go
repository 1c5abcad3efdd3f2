// Package overlay_test measures contain apply and contain diff.
package overlay_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// files writes n files of 4 KiB, a hundred to a directory.
func files(n int, from string) string {
	return fmt.Sprintf("for d in $(seq %d); do mkdir -p $d; head -c 400K %s | split -b 4K - $d/; done", n/100, from)
}

func deep(n int) string {
	return fmt.Sprintf("d=$(printf 'd/%%.0s' $(seq %d)); mkdir -p $d; echo text >${d}f", n)
}

func sh(b *testing.B, dir, script string) error {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CONTAIN="+testbed.Contain(b), "XDG_STATE_HOME="+dir+"/state")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

// contender times a script, in a new directory that another has prepared and flushed.
func contender(b *testing.B, name, prepare, script string) testbed.Contender {
	testbed.NeedSandbox(b)
	return testbed.Contender{Name: name, Run: func() time.Duration {
		dir := testbed.Dir(b)
		testbed.Check(b, sh(b, dir, "mkdir work; cd work; "+prepare+"; sync -f ."))
		return testbed.Time(b, func() error { return sh(b, dir, script) })
	}}
}

func apply(b *testing.B, name, outside, inside string) testbed.Contender {
	b.Setenv(name, inside)
	return contender(b, name, outside+`; $CONTAIN run --sandbox --overlay try sh -ec "$`+name+`"`, "$CONTAIN apply try")
}

func BenchmarkApplyNewFiles(b *testing.B) {
	testbed.Compare(b, 5, apply(b, "apply", ":", files(5000, "/dev/urandom")),
		contender(b, "cp", files(5000, "/dev/urandom"), "cp -a work copy; sync -f ."))
}

func BenchmarkApplyChangedFiles(b *testing.B) {
	testbed.Compare(b, 5, apply(b, "apply", files(5000, "/dev/zero"), files(5000, "/dev/urandom")),
		contender(b, "cp", files(5000, "/dev/urandom")+"; mkdir ../copy; cd ../copy; "+files(5000, "/dev/zero"), "cp -a work/. copy; sync -f ."))
}

func BenchmarkApplyTenTimesTheFiles(b *testing.B) {
	testbed.Compare(b, 3, apply(b, "many", ":", files(20000, "/dev/urandom")), apply(b, "few", ":", files(2000, "/dev/urandom")))
}

// The same ten changes, in a repository of 50,000 files and in one of 500.
func BenchmarkDiffHundredTimesTheTree(b *testing.B) {
	diff := func(name string, n int) testbed.Contender {
		testbed.NeedSandbox(b)
		dir := testbed.Dir(b)
		testbed.Check(b, sh(b, dir, "mkdir work; cd work; "+files(n, "/dev/zero")+
			"; git init -q; git add .; $CONTAIN run --sandbox --overlay try sh -c 'echo new | tee 1/a[a-j]'"))
		return testbed.Contender{Name: name, Run: func() time.Duration {
			return testbed.Time(b, func() error { return sh(b, dir, "$CONTAIN diff try") })
		}}
	}
	testbed.Compare(b, 15, diff("large", 50000), diff("small", 500))
}

func BenchmarkApplyTenTimesTheDepth(b *testing.B) {
	testbed.Compare(b, 5, apply(b, "deep", ":", deep(1000)), apply(b, "shallow", ":", deep(100)))
}
