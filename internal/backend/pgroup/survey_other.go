//go:build unix && !linux

package pgroup

import (
	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/wire"
)

// Survey cannot tell reads from writes here, and leaves both out.
func (t *processGroup) Survey(backend.Measures) (sample wire.Sample, readings []backend.Reading) {
	members, _ := t.census.Take() // part of the list is better than none
	for _, p := range members {
		usage := p.Usage()
		sample.CPU += usage.CPU
		readings = append(readings, backend.Reading{PID: p.PID, Parent: p.Parent, Birth: p.Birth, Name: p.Name, CPU: usage.OwnCPU, Memory: usage.Memory})
	}
	return sample, readings
}
