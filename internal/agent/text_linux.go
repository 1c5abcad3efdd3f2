package agent

import (
	"cmp"
	"fmt"
	"strings"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/report"
)

// maxNotes is how many waits, or refusals, a result spells out.
const maxNotes = 4

// describe returns the command's new output and its state.
func (c *command) describe(ended, waiting bool, limit int) *result {
	e := c.output.take(limit)
	r := &result{Output: e.text, DroppedBytes: e.dropped, WaitingForInput: waiting && !ended}
	switch {
	case ended:
		r.Reason, r.ExitCode, r.Notes = string(c.cmd.Result.Reason), exitCode(c.cmd.ProcessState), c.notes()
	case waiting:
		r.ID, r.Notes = c.id, []string{fmt.Sprintf("It is waiting for input, with id %s: poll it with input, or stop it.", c.id)}
	default:
		r.ID, r.Notes = c.id, []string{fmt.Sprintf("It is still running, with id %s: poll it for more output, or stop it.", c.id)}
	}
	if e.dropped > 0 {
		r.OutputID = c.id
		r.Notes = append(r.Notes, fmt.Sprintf("%d bytes were left out; read_output with id %s and offset %d gets them.", e.dropped, c.id, e.droppedAt))
	}
	if _, open := c.output.state(); ended && open && c.cmd.Result.Kept {
		r.OutputID = c.id
		r.Notes = append(r.Notes, fmt.Sprintf("read_output with id %s and offset %d gets what is printed from now on.", c.id, e.end))
	}
	if e.replaced {
		r.Notes = append(r.Notes, "Bytes that are not UTF-8 are shown as U+FFFD.")
	}
	return r
}

// annotated is a result's text, for a client that shows a model nothing else.
func annotated(text string, notes []string) *mcp.CallToolResult {
	if len(notes) > 0 {
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		text += "[" + strings.Join(notes, " ") + "]"
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// exitCode is the status as a shell has it, or nil if the command's end was not seen.
func exitCode(state *contain.ProcessState) *int {
	if state == nil {
		return nil
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return new(128 + int(status.Signal()))
	}
	return new(state.ExitCode())
}

// outcome says how a command has ended.
func (c *command) outcome() string {
	switch result := c.cmd.Result; {
	case result.Reason == report.Exit && result.ExitCode != nil:
		return fmt.Sprintf("Exit code %d.", *result.ExitCode)
	case result.Reason == report.Signal && result.Signal != nil:
		return fmt.Sprintf("It died of %s.", *result.Signal)
	case result.Reason == report.Canceled:
		return "It was stopped, with all that it had started."
	case result.Reason == report.Timeout:
		return fmt.Sprintf("It timed out after %v, and all that it had started was ended.", c.cmd.Timeout)
	default:
		return printable.Escape(strings.TrimPrefix(fmt.Sprint(c.err), "contain: ")) + "."
	}
}

func (c *command) notes() []string {
	notes, result := []string{c.outcome()}, c.cmd.Result
	say := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	if result.OutputTruncated {
		say("Some of its output was cut off.")
	}
	if hits := result.Usage.PIDsLimitHits; hits != nil && *hits > 0 {
		say("The limit on processes and threads refused %d new ones.", *hits)
	}
	waits := result.Waits()
	for _, wait := range waits[:min(len(waits), maxNotes)] {
		say("%s.", wait)
	}
	if result.Kept {
		say("Still running in the background: %s.", printable.List(result.Leftovers, result.LeftoverCount))
	}
	if result.SurvivorCount > 0 {
		say("These could not be killed: %s.", printable.List(result.Survivors, result.SurvivorCount))
	}
	return notes
}

func title(line string) string { return printable.Shorten(printable.Escape(line), 80) }

func (l *listing) String() string {
	var lines []string
	for _, c := range l.Commands {
		state := "is running"
		if !c.Running {
			state = "has ended; poll it for the result"
		}
		lines = append(lines, fmt.Sprintf("%s (%s) %s", c.ID, title(c.Command), state))
	}
	for _, p := range l.Processes {
		lines = append(lines, report.Process{PID: p.PID, Name: p.Name, Ports: p.Ports}.String())
	}
	if l.Unlisted > 0 {
		lines = append(lines, fmt.Sprintf("%d more processes are not listed.", l.Unlisted))
	}
	return cmp.Or(strings.Join(lines, "\n"), "Nothing is running.")
}
