package windows_test

import (
	"strings"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// Wine accepts limits and forgets them, which must not pass for success.
func TestLimitsAreEnforcedOrRefused(t *testing.T) {
	for _, flags := range []string{"--memory 1G", "--cpus 1", "--pids 9", "--cpu-time 1m", "--idle-timeout 1m --idle-on cpu"} {
		h := newHost(t, "touch ran", strings.Fields(flags)...).start()
		if testbed.Current() != testbed.Wine {
			h.wait(0)
			if r := h.report(report.Exit); r.Guarantees.LimitsEnforced == strings.Contains(flags, "idle") {
				t.Errorf("%s: the guarantees are %+v", flags, r.Guarantees)
			}
		} else if h.wait(125); h.Has("ran") || !strings.Contains(h.output(), "neither limits nor measures") {
			t.Errorf("%s: contain printed %q; the command ran: %v", flags, h.output(), h.Has("ran"))
		}
	}
}

func TestUsageIsMeasuredOrNull(t *testing.T) {
	h := newHost(t, "call [ commit 100000000 spin 300ms ]").start()
	h.wait(0)
	switch u := h.report(report.Exit).Usage; {
	case testbed.Current() == testbed.Wine:
		if u != (report.Usage{}) {
			t.Errorf("with no accounts, the usage is %+v", u)
		}
	case u.CPUUser == nil || u.CPUUser.Duration == 0 || u.MemoryPeak == nil || *u.MemoryPeak < 100_000_000:
		t.Errorf("the usage leaves out the child: %+v", u)
	}
}

func TestMemoryLimit(t *testing.T) {
	needWindows(t, "job limits")
	h := newHost(t, "call [ commit 1000000000 ] hang", "--memory", "400M").start()
	h.wait(137)
	h.report(report.OOM)
	if strings.Contains(h.output(), "committed: true") {
		t.Error("the allocation succeeded")
	}
}

func TestProcessLimit(t *testing.T) {
	needWindows(t, "job limits")
	h := newHost(t, "repeat 3 [ try [ hang ] ]", "--pids", "3", "--grace", "0").start()
	h.wait(0)
	hits := h.report(report.Exit).Usage.PIDsLimitHits
	if !strings.HasPrefix(h.output(), "started: true\nstarted: true\nstarted: false\n") || hits == nil || *hits == 0 {
		t.Errorf("the output is %q, and the hits are %v", h.output(), hits)
	}
}

func TestCPULimit(t *testing.T) {
	needWindows(t, "job limits")
	h := newHost(t, "spin 3s", "--cpus", "0.2").start()
	h.wait(0)
	r := h.report(report.Exit)
	if used := r.Usage.CPUUser.Duration; used > r.Wall.Duration/2 {
		t.Errorf("it used %v of CPU in %v", used, r.Wall)
	}
}

func TestCPUTimeLimit(t *testing.T) {
	needWindows(t, "CPU accounting")
	h := newHost(t, "detached [ spin 100s ] hang", "--cpu-time", "300ms", "--grace", "0").start()
	h.wait(124)
	if u := h.report(report.CPUTime).Usage; u.CPUUser.Duration+u.CPUSystem.Duration < 300*time.Millisecond {
		t.Errorf("it was ended after %v and %v", u.CPUUser, u.CPUSystem)
	}
}

func TestWorkPutsOffTheIdleTimeout(t *testing.T) {
	needWindows(t, "CPU accounting")
	h := newHost(t, "spin 3s touch worked hang", "--idle-timeout", "1500ms", "--idle-on", "cpu", "--grace", "0").start()
	h.wait(124)
	if !h.Has("worked") {
		t.Error("it was ended while it worked")
	}
}
