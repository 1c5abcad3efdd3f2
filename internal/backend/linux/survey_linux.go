package linux

import (
	"slices"
	"syscall"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/wire"
)

// Survey takes one walk for everything.
func (t *tree) Survey(more backend.Measures) (wire.Sample, []backend.Reading) {
	sample := wire.Sample{Paused: t.meter.counters("cgroup.events")["frozen"] != 0}
	sample.CPU = t.meter.reaped()
	members := slices.Collect(t.members())
	readings := backend.Readings(members, t.leader.Start, more)
	for i, s := range members {
		sample.CPU += s.CPU + s.ChildCPU
		sample.IO += readings[i].Read + readings[i].Written
	}
	if used, ok := t.meter.counters("cpu.stat")["usage_usec"]; ok {
		sample.CPU = time.Duration(used) * time.Microsecond
	}
	return sample, readings
}

func (t *tree) Exempt(pid int) { t.exempt.Store(pid, nil) }

func (t *tree) SpawnBeside(path string, argv []string, attr *syscall.ProcAttr) (int, error) {
	return t.holder.Spawner("")(path, argv, attr)
}
