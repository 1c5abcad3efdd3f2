package pgroup

import (
	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
)

func (t *processGroup) Survey(more backend.Measures) (sample wire.Sample, readings []backend.Reading) {
	found, _ := t.census.Take() // part of the list is better than none
	var members []procfs.Stat
	for _, p := range found {
		if s, err := procfs.ReadStat(p.PID); err == nil && s.Start == p.Birth {
			members = append(members, s)
			sample.CPU += s.CPU + s.ChildCPU
		}
	}
	readings = backend.Readings(members, t.leader.Birth, more)
	for _, r := range readings {
		sample.IO += r.Read + r.Written
	}
	return sample, readings
}
