package history

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/report"
)

// maxItems is how long a list in a summary gets.
const maxItems = 10

// Ending says how a workload ended, in words that follow its name. None of them is the workload's.
func Ending(r *report.Report) string {
	text := "ended (" + string(r.Reason) + ")"
	switch r.Reason {
	case report.Exit:
		if text = "exited"; r.ExitCode != nil {
			text = fmt.Sprintf("exited with status %d", *r.ExitCode)
		}
	case report.Signal:
		if text = "died of a signal"; r.Signal != nil {
			text = "died of " + *r.Signal
		}
	case report.Canceled:
		text = "was stopped"
	case report.Timeout:
		text = "timed out"
	case report.Idle:
		text = "was ended for being idle"
	case report.CPUTime:
		text = "used up its CPU time"
	case report.OOM:
		text = "ran out of memory"
	case report.PIDs:
		text = "had too many processes"
	case report.NotReady:
		text = "did not become ready"
	case report.LeaseLost:
		text = "lost its owner"
	case report.SupervisorLost:
		text = "lost its supervisor"
	case report.HelperLost:
		text = "lost a helper"
	case report.StartFailed:
		text = "did not start"
	}
	if r.Wall != nil {
		text += " after " + printable.Duration(r.Wall.Duration)
	}
	return text
}

// Summary returns a section of GitHub's Markdown.
func (h *History) Summary(r *report.Report) []byte {
	var out bytes.Buffer
	fmt.Fprintf(&out, "\n### %s %s\n", code(h.config.Title), Ending(r))
	if r.Error != nil {
		fmt.Fprintf(&out, "\n**Error:** %s\n", code(*r.Error))
	}
	if figures := figures(r); len(figures) > 0 {
		fmt.Fprintf(&out, "\n%s.\n", strings.Join(figures, "; "))
	}
	waits := r.Waits()
	list(&out, "What it was waiting for", waits, len(waits))
	switch {
	case r.Kept:
		list(&out, "Left running, as asked", names(r.Leftovers), r.LeftoverCount)
	case r.TreeCount > 0:
		list(&out, "Still running at the end", names(r.Tree), r.TreeCount)
	case r.Reason == report.Exit || r.Reason == report.Signal:
		list(&out, "Leaked processes", names(r.Leftovers), r.LeftoverCount)
	default:
		list(&out, "Also running at the end", names(r.Leftovers), r.LeftoverCount)
	}
	list(&out, "Could not be killed", names(r.Survivors), r.SurvivorCount)
	if len(r.Top) > 0 {
		out.WriteString("\n| Program | Processes | CPU time | Peak memory |\n|---|--:|--:|--:|\n")
		for _, p := range r.Top {
			memory := "-"
			if p.MemoryPeak != nil {
				memory = printable.Size(*p.MemoryPeak)
			}
			// Renderers disagree on a backslash before a bar in a table.
			fmt.Fprintf(&out, "| %s | %d | %s | %s |\n", code(strings.ReplaceAll(p.Name, "|", `\x7c`)), p.Processes, printable.Duration(p.CPU.Duration), memory)
		}
		out.WriteString("\nPrograms are sampled, so very short processes may be missed.\n")
	}
	return append(out.Bytes(), '\n')
}

func figures(r *report.Report) (texts []string) {
	u := r.Usage
	if u.CPUUser != nil && u.CPUSystem != nil {
		texts = append(texts, "CPU time "+printable.Duration(u.CPUUser.Duration+u.CPUSystem.Duration))
	}
	if u.MemoryPeak != nil {
		texts = append(texts, "peak memory "+printable.Size(*u.MemoryPeak))
	}
	if s := r.Sampled; s != nil && s.Largest != nil {
		texts = append(texts, fmt.Sprintf("sampled peak memory %s, of which %s had %s", printable.Size(*s.MemoryPeak), code(s.Largest.String()), printable.Size(*s.Largest.Memory)))
	}
	if s := r.Sampled; s != nil && len(s.Limits) > 0 {
		texts = append(texts, "limits held by sampling: "+strings.Join(s.Limits, ", "))
	}
	if r.Killed {
		texts = append(texts, "it had to be killed")
	}
	return texts
}

func names(processes []report.Process) (texts []string) {
	for _, p := range processes {
		texts = append(texts, p.String())
	}
	return texts
}

func list(out *bytes.Buffer, title string, items []string, count int) {
	if count == 0 {
		return
	}
	fmt.Fprintf(out, "\n**%s (%d)**\n\n", title, count)
	items = items[:min(len(items), maxItems)]
	for _, item := range items {
		fmt.Fprintf(out, "- %s\n", code(item))
	}
	if count > len(items) {
		fmt.Fprintf(out, "- %d not listed\n", count-len(items))
	}
}

// code makes a code span, in which nothing is markup, a link or a mention.
func code(text string) string {
	text, fence := printable.Escape(text), "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 || text == "" {
		text = " " + text + " "
	}
	return fence + text + fence
}
