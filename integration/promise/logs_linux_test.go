package promise

import (
	"strings"
	"testing"
)

func TestTailOfAFloodedLog(t *testing.T) {
	t.Parallel()
	// The smaller log is replaced whole while a reader looks for its place.
	for _, limit := range []string{"8M", "64K"} {
		t.Run(limit, func(t *testing.T) {
			s := newShell(t).inCgroup()
			s.ok("start --name a --ready-log 0123 --log-limit "+limit, "publish leader repeat 100 [ flood 1000000000 ]")
			s.Await("leader")
			for range 30 {
				if lines := strings.Split(s.ok("logs --tail 2 a", "").stdout, "\n"); len(lines) != 2 || lines[0] != "0123456789abcde" {
					t.Fatalf("got %d lines, the first of them %q", len(lines), lines[0])
				}
			}
			s.ok("stop --kill a", "")
			s.AssertGone()
		})
	}
}
