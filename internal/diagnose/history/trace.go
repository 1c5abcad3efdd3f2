package history

import (
	"encoding/json"
	"strconv"

	"github.com/contain/contain/report"
)

// A trace is a file in Chrome's Trace Event Format.
type trace struct {
	Events []event `json:"traceEvents"`
	Unit   string  `json:"displayTimeUnit"`
	About  struct {
		Version int    `json:"version"`
		Ending  string `json:"ending"`
		Note    string `json:"note"`
	} `json:"otherData"`
}

type event struct {
	Name     string    `json:"name"`
	Phase    string    `json:"ph"`
	At       int64     `json:"ts"`
	Duration int64     `json:"dur,omitzero"`
	Process  int       `json:"pid"`
	Lane     int       `json:"tid"`
	Scope    string    `json:"s,omitzero"`
	Args     eventArgs `json:"args"`
}

type eventArgs struct {
	Name    string   `json:"name,omitzero"`
	Value   *float64 `json:"value,omitzero"`
	PID     int      `json:"pid,omitzero"`
	Parent  int      `json:"parent,omitzero"`
	Command string   `json:"command,omitzero"`
	CPU     *int64   `json:"cpu_ms,omitzero"`
	Memory  uint64   `json:"memory_peak_bytes,omitzero"`
}

// Trace returns the timeline as a trace. The workload is one "process" of it, and each lane a "thread".
func (h *History) Trace(result *report.Report) []byte {
	t, out := h.timeline(result), trace{Unit: "ms"}
	out.About.Version, out.About.Ending, out.About.Note = t.Version, t.Ending, t.Note
	add := func(e event) {
		e.Process, e.Lane = 1, e.Lane+1
		out.Events = append(out.Events, e)
	}
	add(event{Name: "process_name", Phase: "M", Args: eventArgs{Name: t.Title + " " + t.Ending + ". " + t.Note}})
	lanes := 0
	for _, s := range t.Spans {
		if s.Lane == lanes {
			lanes++
			add(event{Name: "thread_name", Phase: "M", Lane: s.Lane, Args: eventArgs{Name: "lane " + strconv.Itoa(lanes)}})
		}
		add(event{Name: s.Name, Phase: "X", At: s.Start, Duration: s.End - s.Start, Lane: s.Lane, Args: eventArgs{
			PID: s.PID, Parent: s.Parent, Command: s.Args, CPU: new(s.CPU / 1000), Memory: s.Memory,
		}})
	}
	var from int64
	for _, p := range t.Points {
		count := func(name string, value float64) {
			add(event{Name: name, Phase: "C", At: from, Args: eventArgs{Value: &value}})
		}
		length := float64(max(p.At-from, 1))
		count("processors in use", float64(p.CPU)/length)
		count("memory (bytes)", float64(p.Memory))
		count("read (bytes/s)", float64(p.Read)*1e6/length)
		count("written (bytes/s)", float64(p.Written)*1e6/length)
		count("processes", float64(p.Processes))
		from = p.At
	}
	for _, m := range append(t.Marks, shownMark{t.Duration, "end"}) {
		add(event{Name: m.Label, Phase: "i", At: m.At, Scope: "g"})
	}
	data, _ := json.Marshal(out) // these types always encode
	return append(data, '\n')
}
