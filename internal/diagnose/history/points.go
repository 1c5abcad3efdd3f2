package history

import (
	"cmp"
	"slices"
	"time"
)

// A point is the workload from the point before it until at.
type point struct {
	at            time.Duration
	cpu           time.Duration
	read, written uint64
	cpuBy         []share

	// These are the most that was seen.
	processes int
	memory    uint64
	memoryBy  []share
}

// A share is one program's part of a total.
type share struct {
	name   string
	amount uint64
}

func heaviest(amounts map[string]uint64) []share {
	var shares []share
	for name, amount := range amounts {
		if amount > 0 {
			shares = append(shares, share{name, amount})
		}
	}
	slices.SortFunc(shares, func(a, b share) int { return cmp.Or(cmp.Compare(b.amount, a.amount), cmp.Compare(a.name, b.name)) })
	return slices.Clone(shares[:min(len(shares), maxShares)])
}

// addPoint halves the resolution of the whole history whenever that is full.
func (h *History) addPoint(p point) {
	h.points = h.place(h.points, p)
	for len(h.points) > maxPoints {
		h.width *= 2
		thinned := h.points[:0]
		for _, p := range h.points {
			thinned = h.place(thinned, p)
		}
		h.points = thinned
	}
}

// place appends p, or merges it into a last point of the same slot. No peak is lost.
func (h *History) place(points []point, p point) []point {
	if len(points) == 0 || points[len(points)-1].at/h.width != p.at/h.width {
		return append(points, p)
	}
	last := &points[len(points)-1]
	cpuBy := map[string]uint64{}
	for _, s := range slices.Concat(last.cpuBy, p.cpuBy) {
		cpuBy[s.name] += s.amount
	}
	last.at, last.cpu, last.cpuBy = p.at, last.cpu+p.cpu, heaviest(cpuBy)
	last.read, last.written, last.processes = last.read+p.read, last.written+p.written, max(last.processes, p.processes)
	if p.memory > last.memory {
		last.memory, last.memoryBy = p.memory, p.memoryBy
	}
	return points
}
