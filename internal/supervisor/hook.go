package supervisor

import (
	"context"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sys/serial"
	"github.com/contain/contain/report"
)

// hookState is how the command that runs before the stop signal stands.
type hookState struct {
	output  *os.File           // the workload's standard error, until the hook takes it
	callOff context.CancelFunc // nil unless it is running
	pid     atomic.Int64       // of its supervisor
}

// A hookRunner is a [system] that can run such a command. The host refuses one elsewhere.
type hookRunner interface {
	// runHook returns once the command and all that it started are gone. It
	// passes started the PID of their ancestor, which reaper will reap unless it is nil.
	runHook(ctx context.Context, hook config.Config, output *os.File, reaper backend.Reaper, started func(pid int)) report.BeforeStop
}

// keepHookOutput takes the workload's standard error out of the files that are closed after the launch.
func (w *workload) keepHookOutput() {
	if c := w.plan; c.BeforeStop != "" && len(c.Files) > 2 {
		w.hook.output, c.Files[2] = c.Files[2], nil
	}
}

func (w *workload) StartHook() {
	var ctx context.Context
	ctx, w.hook.callOff = context.WithCancel(w.ctx)
	w.result.BeforeStop = &report.BeforeStop{CutShort: true} // unless it says otherwise
	w.mark("before-stop")
	var result report.BeforeStop
	output := w.hook.output
	w.hook.output = nil // the hook may still be using it when it is called off
	w.onTree(new(serial.Queue), func() { result = w.runHook(ctx, output) }, func() {
		output.Close()
		w.result.BeforeStop = &result
		w.hook.pid.Store(0)
		w.CallOffHook()
		w.machine.HookEnded()
	})
}

func (w *workload) CallOffHook() {
	if w.hook.callOff != nil {
		w.hook.callOff()
		w.hook.callOff = nil
	}
}

// dropHook is called once the hook can no longer be run.
func (w *workload) dropHook() {
	w.CallOffHook()
	w.hook.output.Close()
}

func (w *workload) runHook(ctx context.Context, output *os.File) report.BeforeStop {
	system := w.system
	if w.within != nil { // it runs outside the job, as the job's own would
		system = w.within.owner.system
	}
	runner, ok := system.(hookRunner)
	if !ok {
		return report.BeforeStop{Error: new("this supervisor cannot run it")}
	}
	var pids []string
	for _, pid := range w.pids() {
		pids = append(pids, strconv.Itoa(pid))
	}
	// Linux takes no variable of more than 128 KiB.
	const maxPIDs = 16_000
	hook := config.Config{
		Path: "/bin/sh", Args: []string{"sh", "-c", w.plan.BeforeStop}, Dir: w.plan.From,
		Env: w.plan.HostEnv.With("CONTAIN_PIDS", strings.Join(pids[:min(len(pids), maxPIDs)], " ")),
	}
	reaper, _ := w.tree.(backend.Reaper)
	return runner.runHook(ctx, hook, output, reaper, func(pid int) { w.hook.pid.Store(int64(pid)) })
}
