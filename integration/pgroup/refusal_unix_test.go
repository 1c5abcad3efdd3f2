//go:build unix

package pgroup_test

import (
	"errors"
	"runtime"
	"testing"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestWhatItLacksIsRefused(t *testing.T) {
	requests := map[string]func(*contain.Cmd){
		"memory": func(c *contain.Cmd) {
			c.Resources = &specs.LinuxResources{Memory: &specs.LinuxMemory{Limit: new(int64(1 << 30))}}
		},
		"CPU time":      func(c *contain.Cmd) { c.CPUTime = time.Hour },
		"sandbox":       func(c *contain.Cmd) { c.Sandbox = &contain.Sandbox{} },
		"PID namespace": func(c *contain.Cmd) { c.PIDNamespace = true },
		"job":           func(c *contain.Cmd) { c.Backend = report.Job },
	}
	if runtime.GOOS != "linux" {
		requests["cgroup"] = func(c *contain.Cmd) { c.Backend = report.Cgroup }
		requests["cgroup parent"] = func(c *contain.Cmd) { c.CgroupParent = "/" }
	}
	for name, request := range requests {
		o := testbed.Observe(t)
		cmd := command(t, o, "touch ran")
		request(cmd)
		if err := cmd.Run(); !errors.Is(err, errors.ErrUnsupported) || o.Has("ran") {
			t.Errorf("%s: got %v; it ran: %t", name, err, o.Has("ran"))
		}
	}
}
