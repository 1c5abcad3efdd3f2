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

	"github.com/contain/contain/internal/host/lineage"
	"github.com/contain/contain/internal/host/network"
	"github.com/contain/contain/internal/host/place"
	"github.com/contain/contain/internal/host/program"
	"github.com/contain/contain/internal/host/ready"
	"github.com/contain/contain/internal/host/sandbox"
	"github.com/contain/contain/internal/host/stdio"
	"github.com/contain/contain/internal/host/wrapper"
	"github.com/contain/contain/internal/state/journal"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/internal/supervisor/keeper"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/sys/reserve"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A plan is a Spec whose Start is being completed, and what has been opened for it.
type plan struct {
	Spec
	path    string // of the program, as it was given
	journal *journal.Journal
	wrapper *wrapper.Wrapper
	link    *link
	job     *wire.Job // that it runs inside, or nil
	tempDir string
	program program.Verified
	watch   *ready.Watch
	network *network.Network
	streams *stdio.Streams
	place   *place.Place

	inherited []*os.File // copies of a wrapper's descriptors, for a job
}

// prepare does all that comes before the launch. The supervisor is started early,
// because it takes longer to come up than all the rest.
func (p *plan) prepare(ctx context.Context) error {
	if err := p.openJournal(ctx); err != nil {
		return ours(err)
	}
	if err := p.openAccounts(ctx); err != nil {
		return ours(err)
	}
	if p.Err != nil {
		return p.Err
	}
	if err := p.planHook(); err != nil {
		return ours(err)
	}
	p.Start.Records, p.Start.Sys = true, new(*cmp.Or(p.Start.Sys, &syscall.SysProcAttr{})) // a copy, to be changed
	err := p.checkCommandless()
	if err == nil && p.Step != nil {
		err = p.enterJob(ctx)
	} else if err == nil {
		err = p.startSupervisor(ctx)
	}
	if err == nil {
		err = p.planFiles(ctx)
	}
	if err == nil {
		err = p.planSurroundings(ctx)
	}
	if err != nil && ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return ours(ContextErr(ctx))
	} else if err != nil {
		return ours(err)
	}
	p.Start.Roomy = p.Pool == nil && reserve.Roomy() // a pool pays only once
	reserve.Threads(keeper.Threads+p.streams.Relays(), p.Start.Roomy && p.Wrapper)
	return nil
}

func (p *plan) startSupervisor(ctx context.Context) (err error) {
	if p.Wrapper && p.Pool != nil {
		return errors.New("a Wrapper runs one command, and has no use for a Pool")
	} else if p.Wrapper {
		p.wrapper = wrapper.Become(&p.Start, p.Place.Backend)
	}
	var s *process
	if p.Pool != nil && p.Supervisor == "" && !p.Detach && lineage.Poolable() {
		p.Start.Reuse, p.Start.Inheritance.NoDescriptors = true, true
		if s, err = p.Pool.take(); err != nil {
			return err
		}
	}
	if s != nil {
		p.link = newLink(s, true)
		p.Start.Inheritance.WorkDir, err = lineage.OpenWorkDir()
	} else if s, err = p.spawn(ctx); err == nil {
		p.link = newLink(s, false)
	}
	if err == nil && p.wrapper != nil {
		err = p.wrapper.Serve(s.supervisorPID(), p.Sandbox != nil)
	}
	return err
}

// planFiles makes what the workload starts with: its directory, its streams, and its place among the host's processes.
func (p *plan) planFiles(ctx context.Context) (err error) {
	if err := p.planName(ctx); err != nil {
		return err
	}
	if err := p.planReadiness(); err != nil {
		return err
	}
	needs := stdio.Needs{Private: p.Sandbox != nil, Watched: p.Start.Idle.Output || p.Detach}
	if p.job != nil { // which is in another session, and cannot share the host's terminal
		needs.Private, needs.Watched = true, needs.Watched || p.relaysFiles()
	}
	needs.Wrapper, needs.Members = p.Wrapper, p.link.members
	if p.watch != nil && p.watch.Tap != nil {
		needs.Watched, needs.Tap = true, p.watch.Tap
	}
	if p.streams, err = stdio.Open(p.Stdio, needs); err == nil && p.Detach {
		err = p.streams.Divert(p.Start.Naming.Log)
	}
	if err != nil {
		return err
	}
	p.Start.Files, p.Start.Relayed = slices.Concat(p.streams.Files[:], p.Start.Files), p.streams.Sources()
	return lineage.Plan(&p.Start, lineage.Spec{
		Mirror: p.Wrapper, Detach: p.Detach || p.job != nil, Sandboxed: p.Sandbox != nil, Terminal: p.streams.Terminal,
		OwnGroup: p.Place.Backend == report.Pgroup || runtime.GOOS != "linux",
	})
}

// planSurroundings settles what the workload runs, and what it can see.
func (p *plan) planSurroundings(ctx context.Context) (err error) {
	if err := p.planTempDir(); err != nil {
		return err
	}
	if p.SHA256 != nil {
		if p.program, err = program.Verify(ctx, &p.Start, p.SHA256, p.makeScratchDir); err != nil {
			return err
		}
	}
	if err := p.planIsolation(); err != nil || p.wrapper == nil {
		return err
	}
	return p.wrapper.Catch(p.streams.PTY())
}

func (p *plan) planIsolation() error {
	switch {
	case p.Sandbox == nil && !p.PIDNamespace:
		return nil
	case runtime.GOOS != "linux":
		return fmt.Errorf("a sandbox or PID namespace needs Linux: %w", errors.ErrUnsupported)
	case p.Place.Backend == report.Pgroup:
		return fmt.Errorf("the pgroup back end cannot hold a sandbox or a PID namespace: %w", errors.ErrUnsupported)
	case p.Sandbox == nil:
		p.Start.Isolation.Plan = &wire.Plan{PIDNamespace: true}
		return nil
	}
	tempDir, err := p.makeTempDir()
	if err != nil {
		return err
	}
	err = sandbox.Apply(&p.Start, sandbox.Policy{
		Spec: *p.Sandbox, Dir: p.Start.Dir, Program: p.Start.Path,
		TempDir: tempDir, TempDirShared: len(p.TempDirEnv) > 0 || p.Ready != nil && p.Ready.Notify, PIDNamespace: p.PIDNamespace,
	})
	if err != nil {
		return err
	}
	return p.planNetwork()
}

func (p *plan) planReadiness() (err error) {
	want, box := p.Ready, p.Sandbox
	switch {
	case want == nil:
		return nil
	case p.Start.Policy.Leftovers == wire.Keep:
		return remedy.For(errors.New("readiness cannot be awaited of leftovers that are kept"), "use WaitLeftovers or Detach")
	case box != nil && want.Notify && box.RefusesUnixSockets():
		return remedy.For(fmt.Errorf("sd_notify from a sandbox that refuses every Unix socket, as it must on this kernel: %w", errors.ErrUnsupported),
			"wait for a line of output instead")
	}
	// A server that changes its user can still reach an abstract socket. A sandboxed one cannot.
	address := "@contain-" + registry.NewID()
	if want.Notify && (runtime.GOOS != "linux" || box != nil) {
		dir, err := p.makeTempDir()
		if err != nil {
			return err
		}
		address = dir + "/ready"
	}
	if p.watch, err = ready.New(*want, p.link.members, address, p.readinessNetwork()); err != nil {
		return err
	}
	if err := p.planReadyCommand(want.Command); err != nil {
		return err
	}
	if p.Start.Naming.Notify = p.watch.Notify; want.Notify {
		p.Start.Setenv("NOTIFY_SOCKET", address)
	}
	p.Start.Ready = &wire.Readiness{Timeout: want.Timeout}
	return nil
}

// launched lets go of what only the launch needed, whether or not that succeeded.
func (p *plan) launched() {
	from := p.Start.Inheritance
	from.WorkDir.Close()
	from.Terminal.Close()
	from.Token.Close()
	p.Start.Isolation.Plan.Close()
	for _, companion := range p.Start.Companions {
		companion.Close()
	}
	for _, file := range p.inherited {
		file.Close()
	}
	p.program.Close()
	if p.streams != nil {
		p.streams.Launched()
	}
}

// removeClaims does what the supervisor would have, had it lived.
func (p *plan) removeClaims() (err error) {
	if p.link != nil {
		err = scratch.Disclaim(p.link.claims)
	}
	if p.place != nil {
		err = cmp.Or(err, p.place.Close())
	}
	return err
}

// close releases the rest, once the run has that result.
func (p *plan) close(result *report.Report) {
	cutShort := !result.Kept && result.Reason != report.StartFailed
	if p.streams != nil {
		p.streams.Close(cutShort && result.ExitCode == nil && !result.OutputTruncated)
	}
	if p.watch != nil {
		p.watch.GiveUp()
		p.watch.Notify.Close()
	}
	p.network.Close()
	if p.wrapper != nil {
		p.wrapper.Close(cutShort && result.Reason != report.Exit)
	}
	if p.journal != nil {
		p.journal.Close()
	}
}
