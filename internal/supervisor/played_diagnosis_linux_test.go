package supervisor

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

const playedLimit = 1 << 40

// playedDiagnosis is a played tree's memory, and the hook that runs beside it.
type playedDiagnosis struct {
	memory    atomic.Uint64
	hookTakes time.Duration

	hooks             atomic.Int32
	hookWanted        atomic.Pointer[context.Context]
	hookRunning       atomic.Bool
	stoppedDuringHook atomic.Bool // which had not been called off
}

func (p *playedTree) Survey(backend.Measures) (wire.Sample, []backend.Reading) {
	p.walk()
	return wire.Sample{}, []backend.Reading{{PID: 3, Memory: p.memory.Load()}}
}

func (p *playedDiagnosis) noteStop() {
	if ctx := p.hookWanted.Load(); ctx != nil && (*ctx).Err() == nil {
		p.stoppedDuringHook.Store(true)
	}
}

func (s playedSystem) runHook(ctx context.Context, _ config.Config, _ *os.File, _ backend.Reaper, _ func(int)) report.BeforeStop {
	s.tree.hooks.Add(1)
	s.tree.hookWanted.Store(&ctx)
	s.tree.hookRunning.Store(true)
	defer s.tree.hookRunning.Store(false)
	select {
	case <-ctx.Done():
		return report.BeforeStop{CutShort: true}
	case <-time.After(s.tree.hookTakes):
		return report.BeforeStop{ExitCode: new(0)}
	}
}
