package history

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

var update = flag.Bool("update", false, "rewrite testdata/trace-v1.json")

func newHistory() *History {
	return New(wire.Diagnosis{Title: "make", Timeline: wire.Journal{ReportName: "t"}})
}

func finish(h *History, wall time.Duration) *report.Report {
	r := &report.Report{Reason: report.Timeout, Wall: &report.Duration{Duration: wall}}
	h.Fill(r, wire.Limits{})
	return r
}

// The sample was written by the first version with traces. Its events must keep their form.
func TestTraceKeepsItsForm(t *testing.T) {
	h := newHistory()
	leader := backend.Reading{PID: 10, Parent: 9, Name: "make", Memory: 1 << 20}
	h.Add(time.Second, time.Second, []backend.Reading{leader, {PID: 11, Parent: 10, Name: "sh", Born: time.Second / 2, Read: 100}})
	h.Add(2*time.Second, 2*time.Second, []backend.Reading{leader, {PID: 11, Parent: 10, Name: "cc", CPU: time.Second, Memory: 9 << 20, Read: 300}})
	leader.Read = 300 // it has waited for its child
	h.Add(3*time.Second, 2*time.Second, []backend.Reading{leader})
	h.Mark(3*time.Second, "kill")
	const name = "testdata/trace-v1.json"
	got := h.Trace(finish(h, 4*time.Second))
	if *update {
		os.WriteFile(name, got, 0o644)
	}
	if want, err := os.ReadFile(name); err != nil || !bytes.Equal(bytes.TrimSpace(got), bytes.TrimSpace(want)) {
		t.Errorf("got %s\nwant %s (%v)", got, want, err)
	}
}

// play feeds in a day in which each sample has count new processes. One of them, early on, is huge.
func play(samples, count int) (*History, *report.Report) {
	h, step := newHistory(), 24*time.Hour/time.Duration(samples)
	readings := make([]backend.Reading, count)
	for n := range samples {
		for i := range readings {
			pid := n*count + i
			readings[i] = backend.Reading{PID: pid, Name: "p" + strconv.Itoa(pid%5000), Memory: 1000, CPU: time.Millisecond}
		}
		if n == 7 {
			readings[0].Name, readings[0].Memory = "huge", 1<<30
		}
		h.Add(time.Duration(n+1)*step, time.Duration(n+1)*time.Millisecond, readings)
	}
	return h, finish(h, 24*time.Hour)
}

func TestThinningKeepsThePeakAndTheTotals(t *testing.T) {
	const samples, count = 10_000, 5
	h, result := play(samples, count)
	shown := h.timeline(result)
	if len(shown.Points) > maxPoints || len(shown.Points) < maxPoints/4 || len(shown.Spans) > maxSpans || len(h.programs) > maxPrograms+1 {
		t.Errorf("%d points, %d spans and %d programs", len(shown.Points), len(shown.Spans), len(h.programs))
	}
	var cpu int64
	var huge uint64
	for _, p := range shown.Points {
		cpu, huge = cpu+p.CPU, max(huge, p.MemoryBy["huge"])
	}
	if cpu != samples*1000 || huge != 1<<30 || result.Sampled.Largest.Name != "huge" {
		t.Errorf("the points have %d µs and a peak of %d; the largest is %v", cpu, huge, result.Sampled.Largest)
	}
	spans, _ := json.Marshal(shown.Spans)
	top, _ := json.Marshal(result.Top)
	if !bytes.Contains(spans, []byte("huge")) || !bytes.Contains(top, []byte("huge")) || !strings.Contains(shown.Note, "Of 50000 processes") {
		t.Errorf("the huge process or the thinning is not mentioned: %s %s", shown.Note, top)
	}
}

func TestNamesStayText(t *testing.T) {
	const name = "`</script>|\n::x"
	h := newHistory()
	h.Add(time.Second, 0, []backend.Reading{{PID: 2, Name: name, Memory: 1 << 20}})
	result := finish(h, time.Second)
	if got, want := bytes.Count(h.Page(result), []byte("</script>")), strings.Count(page, "</script>"); got != want {
		t.Errorf("the page ends %d scripts, want %d", got, want)
	}
	if summary, want := string(h.Summary(result)), "\n| `` `</script>\\x7c\\n::x `` | 1 | 0.00s | 1 MiB |\n"; !strings.Contains(summary, want) || strings.Contains(summary, "\n::") {
		t.Errorf("the summary is\n%s", summary)
	}
}

// BenchmarkDay records 864,000 samples and twice as many processes.
func BenchmarkDay(b *testing.B) {
	for b.Loop() {
		h, result := play(864_000, 2)
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		b.ReportMetric(float64(memory.HeapAlloc)/1e6, "heap-MB")
		b.ReportMetric(float64(len(h.Page(result)))/1e6, "page-MB")
		b.ReportMetric(float64(len(h.Trace(result)))/1e6, "trace-MB")
	}
}
