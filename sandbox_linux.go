package contain

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"github.com/contain/contain/internal/isolate"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/sandbox"
	"github.com/contain/contain/report"
)

func (r *run) planIsolation() error {
	c := r.cmd
	if c.Sandbox == nil {
		r.start.Isolation.Plan = &isolate.Plan{PIDNamespace: true}
		return nil
	}
	if sys := c.SysProcAttr; sys != nil && (sys.Pgid != 0 || sys.Foreground || sys.Setctty) {
		return errors.New("a sandbox has a session of its own, which leaves no room for Pgid, Foreground or Setctty in SysProcAttr")
	}
	if c.Wrapper && slices.Contains(r.start.Env, "LISTEN_PID="+strconv.Itoa(os.Getpid())) {
		return errors.New("a sandbox is given no inherited descriptors, and so cannot be socket-activated")
	}
	tempDir, err := r.makeTempDir()
	if err != nil {
		return err
	}
	policy := sandbox.Policy{
		Read: c.Sandbox.Read, Write: c.Sandbox.Write, HostNetwork: c.Sandbox.HostNetwork, Listens: c.Sandbox.ListenUnix,
		Dir: c.Dir, Program: c.Path, TempDir: tempDir, TempDirShared: len(c.TempDirEnv) > 0, PIDNamespace: c.PIDNamespace,
	}
	for _, name := range c.Sandbox.Waive {
		policy.Waive = append(policy.Waive, sandbox.Protection(name))
	}
	prepared, err := sandbox.Prepare(policy)
	if err != nil {
		return err
	}
	r.afterLaunch = append(r.afterLaunch, prepared.Plan.Close)

	protections := &report.Sandbox{Enforced: sandbox.Names(prepared.Enforced), Waived: sandbox.Names(prepared.Waived)}
	r.start.Isolation = lease.Isolation{Plan: prepared.Plan, Protections: protections}
	r.amendments = append(r.amendments, func(result *Result) { result.Sandbox = protections })
	r.setenv("TMPDIR", prepared.TempDir)
	r.start.Inheritance.NoDescriptors = true
	r.leaveHostGroup()
	return nil
}
