package sandbox_test

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
)

// BenchmarkStartup runs true in a sandbox and in bubblewrap with the same
// namespaces and mounts, turn about. The target for the ratio is 2.
func BenchmarkStartup(b *testing.B) {
	if _, err := exec.LookPath("bwrap"); err != nil {
		testbed.Skip(b, "needs bwrap")
	}
	needSandbox(b)
	dir := testbed.Dir(b)
	commands := [2][]string{
		{testbed.Contain(b), "run", "--sandbox", "/bin/true"},
		append(strings.Fields(`bwrap --unshare-all --die-with-parent --new-session --cap-drop ALL
			--ro-bind /usr /usr --ro-bind /etc /etc --ro-bind /sys /sys --ro-bind-try /opt /opt
			--symlink usr/bin /bin --symlink usr/sbin /sbin --symlink usr/lib /lib --symlink usr/lib64 /lib64
			--proc /proc --dev /dev --tmpfs /tmp --bind`), dir, dir, "/bin/true"),
	}
	var spent [2]time.Duration
	for b.Loop() {
		for i, argv := range commands {
			cmd := exec.Command(argv[0], argv[1:]...)
			cmd.Dir = dir
			began := time.Now()
			testbed.Check(b, cmd.Run())
			spent[i] += time.Since(began)
		}
	}
	b.ReportMetric(float64(spent[0].Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(float64(spent[1].Nanoseconds())/float64(b.N), "bwrap-ns/op")
	b.ReportMetric(float64(spent[0])/float64(spent[1]), "ratio")
}
