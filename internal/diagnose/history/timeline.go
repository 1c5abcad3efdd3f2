package history

import (
	"cmp"
	_ "embed" // for the page
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/report"
)

// timelineVersion is that of the page's data, and of what a trace has beyond its format.
const timelineVersion = 1

//go:embed page.html
var page string

// A timeline is the data of the page. Times are in microseconds, and names are fit to show.
type timeline struct {
	Version  int          `json:"version"`
	Title    string       `json:"title"`
	Ending   string       `json:"ending"`
	Note     string       `json:"note"`
	Waits    []string     `json:"waits"`
	Duration int64        `json:"duration"`
	Points   []shownPoint `json:"points"`
	Peak     *shownPoint  `json:"peak"`
	Largest  *shownSpan   `json:"largest"` // at the peak
	Spans    []shownSpan  `json:"spans"`
	Marks    []shownMark  `json:"marks"`
	Top      []shownTop   `json:"top"`
}

type shownPoint struct {
	At        int64             `json:"at"`
	CPU       int64             `json:"cpu"`
	Memory    uint64            `json:"memory"`
	Read      uint64            `json:"read"`
	Written   uint64            `json:"written"`
	Processes int               `json:"processes"`
	CPUBy     map[string]uint64 `json:"cpu_by"`
	MemoryBy  map[string]uint64 `json:"memory_by"`
}

type shownSpan struct {
	PID    int    `json:"pid"`
	Parent int    `json:"parent"`
	Name   string `json:"name"`
	Args   string `json:"args,omitzero"`
	Start  int64  `json:"start"`
	End    int64  `json:"end"`
	CPU    int64  `json:"cpu"`
	Memory uint64 `json:"memory"`
	Lane   int    `json:"lane"` // no two spans of one lane overlap
}

type shownMark struct {
	At    int64  `json:"at"`
	Label string `json:"label"`
}

type shownTop struct {
	Name      string  `json:"name"`
	Processes int     `json:"processes"`
	CPU       int64   `json:"cpu"`
	Memory    *uint64 `json:"memory"`
}

func (h *History) timeline(result *report.Report) timeline {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := timeline{Version: timelineVersion, Title: printable.Escape(h.config.Title), Ending: Ending(result), Waits: result.Waits()}
	end := h.latest
	if result.Wall != nil {
		end = max(end, result.Wall.Duration)
	}
	t.Duration = end.Microseconds()
	for _, p := range h.points {
		t.Points = append(t.Points, p.show())
	}
	if l := h.largest; h.peak.memory > 0 {
		t.Peak, t.Largest = new(h.peak.show()), new(span{pid: l.PID, parent: l.Parent, name: l.Name, args: l.Args, memory: *l.Memory}.show())
	}
	for _, m := range h.marks {
		t.Marks = append(t.Marks, shownMark{m.at.Microseconds(), m.label})
	}
	for _, p := range result.Top {
		t.Top = append(t.Top, shownTop{printable.Escape(p.Name), p.Processes, p.CPU.Microseconds(), p.MemoryPeak})
	}
	all := slices.Clone(h.ended)
	for _, s := range h.living {
		all = append(all, *s)
		all[len(all)-1].end = end
	}
	seen := h.dropped + len(all)
	t.Spans = inLanes(notable(all, maxSpans))
	t.Note = fmt.Sprintf("From %d samples. Very short processes may be missed.", h.samples)
	if len(t.Spans) < seen {
		t.Note += fmt.Sprintf(" Of %d processes, the %d largest, busiest and longest are shown.", seen, len(t.Spans))
	}
	return t
}

func (p point) show() shownPoint {
	named := func(shares []share, unit uint64) map[string]uint64 {
		amounts := map[string]uint64{}
		for _, s := range shares {
			amounts[printable.Escape(s.name)] += s.amount / unit
		}
		return amounts
	}
	return shownPoint{
		At: p.at.Microseconds(), CPU: p.cpu.Microseconds(), Memory: p.memory, Read: p.read, Written: p.written, Processes: p.processes,
		CPUBy: named(p.cpuBy, uint64(time.Microsecond)), MemoryBy: named(p.memoryBy, 1),
	}
}

func (s span) show() shownSpan {
	return shownSpan{
		PID: s.pid, Parent: s.parent, Name: printable.Escape(s.name), Args: printable.Command(s.args),
		Start: s.start.Microseconds(), End: s.end.Microseconds(), CPU: s.cpu.Microseconds(), Memory: s.memory,
	}
}

// inLanes puts each span into the first lane that is free.
func inLanes(spans []span) (shown []shownSpan) {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.pid, b.pid)) })
	var busyUntil []int64
	for _, each := range spans {
		s := each.show()
		s.End = max(s.End, s.Start+1)
		if s.Lane = slices.IndexFunc(busyUntil, func(end int64) bool { return end <= s.Start }); s.Lane < 0 {
			s.Lane, busyUntil = len(busyUntil), append(busyUntil, 0)
		}
		busyUntil[s.Lane], shown = s.End, append(shown, s)
	}
	return shown
}

// Page returns the timeline as HTML. The workload's text is only in its data, in
// which JSON has escaped every '<', and its script shows that only as text.
func (h *History) Page(result *report.Report) []byte {
	data, _ := json.Marshal(h.timeline(result)) // these types always encode
	before, after, _ := strings.Cut(page, "{{data}}")
	return slices.Concat([]byte(before), data, []byte(after))
}
