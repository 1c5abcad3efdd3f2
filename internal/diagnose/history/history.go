// Package history keeps the course of a workload in bounded memory, and writes
// it as a timeline and as a summary. The supervisor imports it, so it makes its
// page without html/template.
package history

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/state/journal"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

const (
	maxPoints   = 1024
	maxSpans    = 6000
	maxPrograms = 2000
	maxShares   = 6   // programs that one point tells apart
	maxTop      = 10  // programs for each of processor time and memory
	maxArgs     = 300 // bytes of a command line

	// otherPrograms stands for those that came after maxPrograms others.
	otherPrograms = "(other programs)"
)

// A History is the course of one workload. Its methods may be called concurrently.
// Times are counted from the launch.
type History struct {
	config wire.Diagnosis

	mu       sync.Mutex
	samples  int
	latest   time.Duration
	totals   totals
	points   []point
	width    time.Duration // of the slots of time that have one point each
	living   map[identity]*span
	ended    []span
	dropped  int // spans
	programs map[string]*report.Program
	marks    []mark

	peak          point
	largest       report.Process // at the peak
	mostProcesses int
}

type identity struct {
	pid   int
	birth uint64
}

// A span is one process, for as long as it had one name.
type span struct {
	pid, parent int
	name        string
	args        []string
	start, end  time.Duration
	cpu         time.Duration
	memory      uint64 // its peak

	last   backend.Reading
	sample int  // in which it was last seen
	orphan bool // its parent is no member, so its I/O will pass to none
}

type mark struct {
	at    time.Duration
	label string
}

// totals are the counters so far. They never fall, though their readings can as processes exit.
type totals struct {
	cpu                   time.Duration
	read, written         uint64
	readGone, writtenGone uint64 // by orphans that have exited
}

// New returns an empty history.
func New(config wire.Diagnosis) *History {
	return &History{config: config, width: time.Millisecond, living: map[identity]*span{}, programs: map[string]*report.Program{}}
}

// Attach has j write the timeline and the summary, if they were asked for.
func (h *History) Attach(j *journal.Journal) error {
	return errors.Join(j.Attach("timeline", h.config.Timeline, h.Timeline), j.Attach("summary", h.config.Summary, h.Summary))
}

// Timeline returns the page or the trace, whichever was asked for.
func (h *History) Timeline(result *report.Report) []byte {
	if h.config.TimelineIsPage {
		return h.Page(result)
	}
	return h.Trace(result)
}

// Mark notes a step of the ending. A nil History ignores it.
func (h *History) Mark(at time.Duration, label string) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.marks = append(h.marks, mark{at, label})
}

// Add takes in the processes at one moment, and the processor time of the whole
// workload so far. Only one goroutine at a time may call it.
func (h *History) Add(at, cpu time.Duration, readings []backend.Reading) {
	args := h.newArgs(readings) // which can block, and so is done without the lock
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples++
	p := point{at: at, processes: len(readings)}
	memoryBy, cpuBy, members := map[string]uint64{}, map[string]uint64{}, map[int]bool{}
	var read, written uint64
	var largest *span
	for _, r := range readings {
		s, used := h.follow(r, at, args[r.PID])
		s.orphan, members[r.PID] = !members[r.Parent], true
		program := h.program(r.Name)
		program.CPU.Duration += used
		cpuBy[program.Name] += uint64(used)
		memoryBy[program.Name] += r.Memory
		p.memory, read, written = p.memory+r.Memory, read+r.Read, written+r.Written
		if largest == nil || r.Memory > largest.last.Memory {
			largest = s
		}
	}
	for id, s := range h.living {
		if s.sample != h.samples {
			delete(h.living, id)
			h.retire(s, (h.latest+at)/2)
			if s.orphan {
				h.totals.readGone += s.last.Read
				h.totals.writtenGone += s.last.Written
			}
		}
	}
	for name, memory := range memoryBy {
		if program := h.programs[name]; memory > 0 && (program.MemoryPeak == nil || memory > *program.MemoryPeak) {
			program.MemoryPeak = &memory
		}
	}
	t := &h.totals
	p.cpu, p.read, p.written = rise(&t.cpu, cpu), rise(&t.read, read+t.readGone), rise(&t.written, written+t.writtenGone)
	if p.memoryBy, p.cpuBy = heaviest(memoryBy), heaviest(cpuBy); p.memory > h.peak.memory {
		h.peak = p
		h.largest = report.Process{PID: largest.pid, Name: largest.name, Parent: largest.parent, Memory: new(largest.last.Memory), Args: largest.args}
	}
	h.latest, h.mostProcesses = at, max(h.mostProcesses, len(readings))
	h.addPoint(p)
}

// rise raises total to reading, and returns by how much.
func rise[T time.Duration | uint64](total *T, reading T) T {
	before := *total
	*total = max(before, reading)
	return *total - before
}

// newArgs reads the command lines of those that are new, or have a new name.
func (h *History) newArgs(readings []backend.Reading) map[int][]string {
	if !h.config.ShowArgs {
		return nil
	}
	args := map[int][]string{}
	for _, r := range readings {
		if s := h.living[identity{r.PID, r.Birth}]; s == nil || s.name != r.Name || s.args == nil {
			args[r.PID] = proc.Args(r.PID, maxArgs)
		}
	}
	return args
}

// follow brings a process's span up to date, and returns the processor time that it has used since.
func (h *History) follow(r backend.Reading, at time.Duration, args []string) (_ *span, used time.Duration) {
	id := identity{r.PID, r.Birth}
	s := h.living[id]
	if s == nil || s.name != r.Name {
		next := &span{pid: cmp.Or(r.InnerPID, r.PID), parent: cmp.Or(r.InnerParent, r.Parent), name: r.Name, start: (h.latest + at) / 2}
		switch {
		case s != nil:
			h.retire(s, next.start)
			next.last = s.last
		case r.Born > 0 || h.samples == 1:
			next.start = min(r.Born, at)
		}
		h.program(r.Name).Processes++
		s, h.living[id] = next, next
	}
	if args != nil {
		s.args = args
	}
	used = max(0, r.CPU-s.last.CPU)
	s.cpu, s.memory, s.last, s.sample = s.cpu+used, max(s.memory, r.Memory), r, h.samples
	return s, used
}

func (h *History) program(name string) *report.Program {
	if h.programs[name] == nil && len(h.programs) >= maxPrograms {
		name = otherPrograms
	}
	if h.programs[name] == nil {
		h.programs[name] = &report.Program{Name: name}
	}
	return h.programs[name]
}

func (h *History) retire(s *span, end time.Duration) {
	if h.config.Timeline == (wire.Journal{}) {
		return
	}
	s.end = max(end, s.start)
	if h.ended = append(h.ended, *s); len(h.ended) > maxSpans {
		before := len(h.ended)
		h.ended = notable(h.ended, maxSpans/2)
		h.dropped += before - len(h.ended)
	}
}

// notable keeps at most limit spans: the largest, the busiest and the longest. It reorders spans.
func notable(spans []span, limit int) []span {
	if len(spans) <= limit {
		return spans
	}
	orders := []func(a, b span) int{
		func(a, b span) int { return cmp.Compare(b.memory, a.memory) },
		func(a, b span) int { return cmp.Compare(b.cpu, a.cpu) },
		func(a, b span) int { return cmp.Compare(b.end-b.start, a.end-a.start) },
	}
	each := limit / len(orders)
	for i, order := range orders {
		slices.SortFunc(spans[i*each:], order)
	}
	return slices.Delete(spans, each*len(orders), len(spans))
}

// Fill adds to a report what was seen, under those limits. A nil History adds nothing.
func (h *History) Fill(result *report.Report, limits wire.Limits) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	s := &report.Sampled{Samples: h.samples, Limits: []string{}}
	if h.mostProcesses > 0 {
		s.ProcessesPeak = new(h.mostProcesses)
	}
	if h.peak.memory > 0 {
		s.MemoryPeak, s.Largest = new(h.peak.memory), new(h.largest)
	}
	if limits.Memory > 0 {
		s.Limits = append(s.Limits, "memory")
	}
	if limits.Tasks > 0 {
		s.Limits = append(s.Limits, "pids")
	}
	result.Sampled, result.Top = s, h.top()
}

// top lists the programs that used the most processor time or memory, the busiest first.
func (h *History) top() []report.Program {
	all := make([]report.Program, 0, len(h.programs))
	for _, name := range slices.Sorted(maps.Keys(h.programs)) {
		all = append(all, *h.programs[name])
	}
	memory := func(p report.Program) uint64 { return *cmp.Or(p.MemoryPeak, new(uint64)) }
	byMemory := func(a, b report.Program) int { return cmp.Compare(memory(b), memory(a)) }
	slices.SortStableFunc(all, byMemory)
	largest := slices.Clone(all[:min(len(all), maxTop)])
	slices.SortStableFunc(all, func(a, b report.Program) int { return cmp.Compare(b.CPU.Duration, a.CPU.Duration) })
	top := all[:0]
	for i, p := range all {
		if i < maxTop || slices.Contains(largest, p) {
			top = append(top, p)
		}
	}
	return top
}
