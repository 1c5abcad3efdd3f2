package core_test

import (
	"testing"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

// The wrapper is held up, so that it hears of the key only after its leader has answered it.
func TestLateCtrlZDoesNotStopAWrapperThatIsDone(t *testing.T) {
	for _, flags := range []string{"", "--leftovers wait", "--idle-timeout 1m"} {
		g, s := testbed.Cgroup(t), interactive(t)
		s.Press("contain run " + flags + " -- $F on TSTP [ exit 6 ] publish leader hang; echo status $?\n")
		leader := s.Await("leader")
		stat, _ := procfs.ReadStat(leader.PID)
		supervisor, _ := procfs.ReadStat(stat.Parent)
		if err := g.Add(supervisor.Parent); err != nil {
			t.Fatal(err)
		}
		if err := testbed.Within(t, "contain to freeze", func() error { return g.Freeze(t.Context()) }); err != nil {
			t.Fatal(err)
		}
		s.Press("\x1a")
		testbed.Await(t, "the leader to be reaped", leader.Gone)
		g.Thaw()
		s.See("status 6")
	}
}
