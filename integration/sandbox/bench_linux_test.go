package sandbox_test

import (
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

// BenchmarkStartup runs true in a sandbox and in bubblewrap with the same
// namespaces and mounts, turn about. The target for the ratio is 2.
func BenchmarkStartup(b *testing.B) {
	needSandbox(b)
	dir := testbed.Dir(b)
	testbed.Compare(b, 200,
		testbed.Program(b, "contain", dir, testbed.Contain(b), "run", "--sandbox", "/bin/true"),
		testbed.Bubblewrap(b, dir, "/bin/true"))
}
