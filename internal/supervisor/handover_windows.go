package supervisor

import "github.com/contain/contain/internal/wire"

// entrust is never called: a job needs no keeper.
func (*workload) entrust(*wire.Keeper, *wire.Handover) {}
