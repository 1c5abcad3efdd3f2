package host

import (
	"context"
	"os"
	"syscall"

	"github.com/contain/contain/internal/wire"
)

// startKept starts a supervisor alone, since its job ends with it.
func startKept(_ context.Context, path string, _ bool) (*process, error) {
	return startProcess(path, true)
}

func succeed(context.Context, *os.File, bool) *process { return nil }

// signal kills the supervisor, which may be dead. There is no other signal here.
func (p *process) signal(sig syscall.Signal) { _ = p.Signal(sig) }

func (*Session) findKeeper() (_ *wire.Keeper, done func(), _ error) { return nil, func() {}, nil }
