package promise

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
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

// More logs than descriptors, so that some keep a file open and the others do not.
func TestMoreLogsThanDescriptors(t *testing.T) {
	t.Parallel()
	const count = 30
	s := newShell(t).inCgroup()
	t.Cleanup(func() { s.begin("stop --kill --all", "").wait() })
	for i := range count {
		s.ok(fmt.Sprintf("start --name w%02d --ready-log early", i), "say early await go say late")
	}
	limited := func(line string) *call {
		c := s.command(line, "")
		c.cmd = testbed.Under(t, c.cmd, "ulimit -n 28")
		return c.start()
	}
	if got := limited("logs --all").want(0).stdout; strings.Count(got, " | early") != count {
		t.Errorf("got %q", got)
	}
	follower := limited("logs --all --follow")
	testbed.Await(t, "the first lines", func() bool { return strings.Count(testbed.Read(t, follower.out.Name()), "early") == count })
	s.Tell("go")
	if got := follower.want(0).stdout; strings.Count(got, " | late") != count || strings.Count(got, "early") != count {
		t.Errorf("got %q", got)
	}
}

func TestFollowingShowsAnUnfinishedLine(t *testing.T) {
	t.Parallel()
	s := newShell(t).inCgroup()
	t.Cleanup(func() { s.begin("stop --kill --all", "").wait() })
	start := s.command("start --name db --ready-log Migrating -- sh -c", "")
	start.cmd.Args = append(start.cmd.Args, "printf Migrating...; until test -e go; do sleep 0.01; done; echo; echo done")
	start.start().want(0)
	follower := s.begin("logs --follow --all", "")
	testbed.Await(t, "the unfinished line", func() bool { return testbed.Read(t, follower.out.Name()) != "" })
	s.Tell("go")
	if got, want := follower.want(0).stdout, "db | Migrating...\ndb | done"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDiskSmallerThanTheLogLimit(t *testing.T) {
	t.Parallel()
	s := newShell(t).inCgroup()
	s.state = testbed.SmallDisk(t, 1<<20) + "/state"
	for _, name := range []string{"a", "b", "c"} {
		s.ok("start --name "+name+" --ready-log newest", "say oldest flood 8000000 say newest publish "+name+" hang")
		s.Await(name)
		log := s.ok("logs "+name, "").stdout
		if !strings.HasSuffix(log, "0123456789abcde\nnewest") || strings.Contains(log, "oldest") || strings.Contains(log, "lost") {
			t.Errorf("the log of %s has %d bytes, from %.20q to %q", name, len(log), log, log[max(0, len(log)-20):])
		}
	}
	s.ok("stop --all", "")
	s.AssertGone()
}

func TestLogOnADiskThatAnotherFills(t *testing.T) {
	t.Parallel()
	s, disk := newShell(t).inCgroup(), testbed.SmallDisk(t, 1<<20)
	s.state = disk + "/state"
	s.ok("start --name a --ready-log ready", "flood 200000 say ready await filled flood 1000000 say newest")
	testbed.WantError(t, os.WriteFile(disk+"/filler", make([]byte, 1<<20), 0o600), "no space")
	s.Tell("filled")
	s.ok("wait a", "")
	if log := s.ok("logs a", "").stdout; !strings.HasSuffix(log, "\nnewest") {
		t.Errorf("the log ends with %q", log[max(0, len(log)-80):])
	}
}
