//go:build unix

package supervisor

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/helper/headstart"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// runHook makes the hook a workload of its own, with this process as its host.
// The end of that lease is how it is called off, and how it dies with us.
func (p *process) runHook(ctx context.Context, hook config.Config, output *os.File, reaper backend.Reaper, started func(int)) report.BeforeStop {
	result, err := superviseHook(ctx, hook, output, reaper, started)
	switch {
	case err == nil:
		return report.BeforeStop{ExitCode: result.ExitCode, Signal: result.Signal, Error: result.Error}
	case ctx.Err() != nil:
		return report.BeforeStop{CutShort: true}
	default:
		return report.BeforeStop{Error: new(err.Error())}
	}
}

func superviseHook(ctx context.Context, hook config.Config, output *os.File, reaper backend.Reaper, started func(int)) (*report.Report, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	path, err := helper.Executable()
	if err != nil || ctx.Err() != nil {
		return nil, errors.Join(err, ctx.Err())
	}
	spawn := syscall.ForkExec
	if reaper != nil {
		spawn = reaper.SpawnBeside
	}
	s, err := headstart.StartBy(spawn, headstart.Role, path, helper.Environ())
	if err != nil {
		return nil, fmt.Errorf("start its supervisor: %w", err)
	}
	defer syscall.Close(s.Diagnostics)
	started(s.PID)
	if reaper != nil {
		reaper.Exempt(s.PID)
	} else {
		defer (&os.Process{Pid: s.PID}).Wait() //nolint:errcheck // the lease tells how it went
	}
	lease := wire.Open[wire.Request, wire.Notice](s.Lease, true)
	defer lease.Close()
	defer context.AfterFunc(ctx, func() { lease.Close() })()

	hook.Sys, hook.Ending.StopSignal = &syscall.SysProcAttr{Setsid: true}, syscall.SIGKILL
	start := &wire.Start{
		Config: hook, Files: []*os.File{null, output, output},
		Inheritance: wire.Inheritance{NoDescriptors: true}, Site: wire.Site{Backend: report.Subreaper},
	}
	if runtime.GOOS != "linux" {
		start.Site = wire.Site{Backend: report.Pgroup, Mark: strconv.FormatUint(rand.Uint64(), 36)}
	}
	for err = lease.Send(wire.Request{Start: start}); err == nil; {
		var notice wire.Notice
		switch notice, err = lease.Receive(); {
		case notice.StartFailed != nil:
			return nil, notice.StartFailed
		case notice.Finished != nil:
			return &notice.Finished.Report, nil
		}
	}
	return nil, fmt.Errorf("lost its supervisor: %w", err)
}
