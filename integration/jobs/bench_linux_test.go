package jobs

import (
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

// BenchmarkExec runs true in a warm sandbox, by turns with bubblewrap starting one like it.
func BenchmarkExec(b *testing.B) {
	u := newUser(b)
	b.Setenv("CONTAIN_STATE_DIR", u.state)
	u.must("start --name job --empty --sandbox")
	testbed.Compare(b, 300,
		testbed.Timed(b, "command", func() error { return u.command("exec", "job", "/bin/true").Run() }),
		testbed.Bubblewrap(b, u.Dir, "/bin/true"),
		testbed.Timed(b, "library", func() error { return (&contain.Cmd{Path: "/bin/true", Job: "job"}).Run() }))
}
