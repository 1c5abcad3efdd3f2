package promise

import "testing"

func TestStopRacingWithAStartOfTheSameName(t *testing.T) {
	t.Parallel()
	s := newShell(t).inCgroup()
	s.ok("start --name a", "exit 0")
	s.ok("wait a", "")
	for range 40 {
		start := s.begin("start --name a", "hang")
		var others []*call
		for _, line := range []string{"stop a", "logs a", "stop a", "tree --json a", "stop a", "stop a"} {
			others = append(others, s.begin(line, ""))
		}
		for _, other := range others {
			other.want(0)
		}
		if start.wait().status != 0 {
			start.want(125).wantOneLine("stopped")
		}
		s.ok("stop a", "")
	}
}
