package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/host/stdio"
	"github.com/contain/contain/internal/host/wrapper"
	"github.com/contain/contain/internal/sandbox"
	"github.com/contain/contain/internal/state/caplog"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/reserve"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// makePlan works out everything that the supervisor is to be told but the workload's
// site, which each attempt at a launch chooses. Each step returns its own part.
//
// The supervisor is started first, because it takes longer to come up than all the rest.
func (r *run) makePlan(ctx context.Context) (_ *wire.Start, err error) {
	p := wire.Start{Config: *r.config, Journal: r.results.journal, Diagnosis: r.results.diagnosis, Limits: wire.Limits{CPUTime: r.config.CPUTime}}
	p.Sys = new(*cmp.Or(p.Sys, &syscall.SysProcAttr{}))
	if p.Job != nil {
		p.Config, err = r.enterJob(ctx, p.Config)
	} else {
		p.Reuse, err = r.startSupervisor(ctx)
	}
	if err != nil {
		return nil, err
	}
	if p.Detach && p.Ending.Leftovers == config.Keep { // it is released from the start, so keeping is waiting
		p.Ending.Leftovers = config.Wait
	}
	if p.BeforeStop != "" {
		p.HostEnv = os.Environ()
	}
	if p.Namespaces, p.Companions, err = r.planPrivate(&p.Config); err != nil {
		return nil, err
	}
	if r.wrapper != nil && r.job == nil {
		if r.wrapper.NotifyPath, err = r.privateNotifyPath(&p.Config); err != nil {
			return nil, err
		}
		if p.Env, p.ListenPID, err = r.wrapper.Serve(r.link.supervisorPID(), p.Env, p.Sandbox != nil); err != nil {
			return nil, err
		}
	}
	if r.naming, err = r.planName(ctx); err != nil {
		return nil, err
	}
	if p.Env, err = r.planReadiness(&p.Config); err != nil {
		return nil, err
	}
	if p.Config, err = planService(p.Config); err != nil {
		return nil, err
	}
	if p.Files, err = r.planFiles(&p.Config); err != nil {
		return nil, err
	}
	if p.Config, p.Inheritance, err = r.planLineage(p.Config, p.Files[0], p.Reuse); err != nil {
		return nil, err
	}
	if p.Env, err = r.planTempDir(&p.Config); err != nil {
		return nil, err
	}
	if p.SHA256 != nil {
		if r.program, err = verifyProgram(ctx, &p.Config, r.makeScratchDir); err != nil {
			return nil, err
		}
		p.Path, p.Program = r.program.Path, r.program.Pinned
	}
	box, err := r.planIsolation(&p.Config, p.Files)
	if err != nil {
		return nil, err
	}
	p.Isolation, p.Companions, p.Env = box.Isolation, append(p.Companions, box.Companions...), box.Env
	p.Naming, p.Relayed = r.naming, r.streams.Sources()
	p.Delivers = r.streams.Relays() > 0 || r.watch != nil
	p.Roomy = r.Pool == nil && reserve.Roomy() // a pool's supervisor starts its threads only once, so it need not put that off
	p.Streams, p.ExtraFiles = config.Streams{}, nil
	return &p, nil
}

// startSupervisor reports whether the supervisor is a pool's.
func (r *run) startSupervisor(ctx context.Context) (pooled bool, err error) {
	c := r.config
	if c.Wrapper {
		r.becomeWrapper(c.Backend)
	}
	var s *process
	if pooled = r.Pool != nil && c.Supervisor == "" && !c.Detach && poolable(); pooled {
		s, err = r.Pool.take(inherited())
	}
	if s != nil {
		r.link = newLink(s, true)
	} else if err == nil {
		if s, err = r.spawn(ctx, pooled); err == nil {
			r.link = newLink(s, false)
		}
	}
	return pooled, err
}

func (r *run) becomeWrapper(backend report.Backend) {
	if file := r.config.LeaseFile; file != nil {
		r.withhold(int(file.Fd()))
	}
	r.wrapper = wrapper.Become(backend)
}

// withhold keeps from the workload an inherited descriptor that was meant for its wrapper.
func (r *run) withhold(fd int) {
	if fd > 2 {
		wrapper.Withhold(fd)
		r.withheld = append(r.withheld, fd) // the supervisor may have it already
	}
}

// planFiles returns the leader's descriptors.
func (r *run) planFiles(c *config.Config) (_ []*os.File, err error) {
	needs := stdio.Needs{
		// Another user could type into the host's terminal, and a job is in another session.
		Private: c.Sandbox != nil || r.job != nil || (c.Wrapper && namesUser(c.Sys)),
		Watched: c.Idle.Counts(config.Output) || c.Detach || r.relaysFiles(),
		Wrapper: c.Wrapper, Members: r.link.members,
	}
	if r.job != nil {
		needs.Multiplexer = r.job.Terminals
	}
	if r.watch != nil && r.watch.Tap != nil {
		needs.Watched, needs.Tap = true, r.watch.Tap
	}
	if r.streams, err = stdio.Open(c, needs); err == nil && c.Detach {
		r.naming.Log, err = r.streams.Divert(cmp.Or(c.LogLimit, caplog.DefaultLimit))
	}
	if err == nil {
		err = r.giveStreams(c)
	}
	if err != nil {
		return nil, err
	}
	files := slices.Concat(r.streams.Files[:], c.ExtraFiles)
	if r.job != nil && c.Wrapper && r.job.Protections == nil {
		return r.addInherited(files)
	}
	return files, nil
}

// planLineage settles the leader's process group and session, and what it inherits from the host.
func (r *run) planLineage(c config.Config, stdin *os.File, pooled bool) (_ config.Config, from wire.Inheritance, err error) {
	c, from, err = planInheritance(c, lineage{
		Detach: c.Detach || r.job != nil, Pooled: pooled, Stdin: stdin, Terminal: r.streams.Terminal,
		OwnGroup: c.Backend == report.Pgroup || runtime.GOOS != "linux",
	})
	if err == nil && r.link.borrowed {
		from.WorkDir, err = openWorkDir()
	}
	r.lent = append(r.lent, from.WorkDir, from.Terminal, from.Token)
	from.NoDescriptors, from.Withheld, from.ShellFallback = pooled || c.Detach || c.Sandbox != nil || r.probe, r.withheld, c.Wrapper
	return c, from, err
}

// planIsolation settles what the workload can see.
func (r *run) planIsolation(c *config.Config, files []*os.File) (box sandbox.Planned, err error) {
	switch box.Env = c.Env; {
	case r.job != nil:
		box.Isolation.Protections = r.job.Protections
		return box, nil
	case !c.Isolated():
		return box, nil
	case c.Sandbox == nil:
		box.Isolation.Plan = &wire.Plan{PIDNamespace: true}
		return box, nil
	}
	request := sandbox.Request{Config: c, Files: files, TempDirShared: len(c.TempDirEnv) > 0 || c.Ready != nil && c.Ready.Notify}
	if request.TempDir, err = r.makeTempDir(c); err != nil {
		return box, err
	}
	if request.Scratch, err = r.makeScratchDir(); err != nil {
		return box, err
	}
	if dir, err := registry.DefaultDir(); err == nil {
		request.Descriptions = registry.Descriptions(dir)
	}
	box, err = sandbox.Plan(request)
	if r.network = box.Network; errors.Is(err, syscall.EADDRINUSE) && isLive(c.Name) {
		err = fmt.Errorf("cannot register %s: %w", c.Name, registry.ErrNameInUse) // another port would not help
	}
	return box, err
}
