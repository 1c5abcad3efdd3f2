package main

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/report"
)

// maxNotes is how many waits, or refusals, a result spells out.
const maxNotes = 4

// describe returns the command's new output and its state, as a structure and as text for a model.
func (c *command) describe(ended bool, limit int) (*result, string) {
	r := &result{}
	r.Output, r.DroppedBytes = c.output.take(limit, ended)
	var notes []string
	if ended {
		r.Reason, r.ExitCode = string(c.cmd.Result.Reason), exitCode(c.cmd.ProcessState)
		notes = c.notes(r)
	} else {
		r.ID = c.id
		notes = []string{fmt.Sprintf("It is still running, with id %s: poll it for more output or to send it input, or stop it.", c.id)}
	}
	text := r.Output
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return r, text + "[" + strings.Join(notes, " ") + "]"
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

func (c *command) notes(r *result) (notes []string) {
	say := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	result := c.cmd.Result
	switch result.Reason {
	case report.Exit:
		say("Exit code %d.", *r.ExitCode)
	case report.Signal:
		say("It died of %s.", *result.Signal)
	case report.Canceled:
		say("It was stopped, with all that it had started.")
	case report.Timeout:
		say("It timed out after %v, and all that it had started was ended.", c.cmd.Timeout)
	default:
		say("%s.", printable.Escape(strings.TrimPrefix(fmt.Sprint(c.err), "contain: ")))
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
	if result.Sandbox != nil {
		denied := result.Sandbox.Denied
		for _, denial := range denied[:min(len(denied), maxNotes)] {
			say("The sandbox refused to %s %s%s.", verb(denial.Kind), printable.Escape(denial.Target), remedy(denial))
		}
		if more := max(len(denied)-maxNotes, 0) + result.Sandbox.DeniedUnlisted; more > 0 {
			say("The sandbox made %d further refusals.", more)
		}
	}
	return notes
}

func verb(kind report.Access) string {
	if kind == report.AccessConnect {
		return "connect to"
	}
	return printable.Escape(string(kind))
}

func remedy(denial report.Denial) string {
	if denial.Remedy == nil {
		return ""
	}
	return "; the user can allow that with " + printable.Escape(*denial.Remedy)
}

func (l *listing) String() string {
	var lines []string
	for _, c := range l.Commands {
		state := "is running"
		if !c.Running {
			state = "has ended; poll it for the result"
		}
		lines = append(lines, fmt.Sprintf("%s (%s) %s", c.ID, printable.Shorten(printable.Escape(c.Command), 80), state))
	}
	for _, p := range l.Processes {
		lines = append(lines, report.Process{PID: p.PID, Name: p.Name, Ports: p.Ports}.String())
	}
	if l.Unlisted > 0 {
		lines = append(lines, fmt.Sprintf("%d more processes are not listed.", l.Unlisted))
	}
	return cmp.Or(strings.Join(lines, "\n"), "Nothing is running.")
}

// innerPID returns the number by which commands in the sandbox know a process, or else pid.
func innerPID(pid int) int {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	own, _ := os.ReadFile("/proc/self/status")
	if numbers, depth := namespacePIDs(status), len(namespacePIDs(own)); len(numbers) > depth {
		pid, _ = strconv.Atoi(numbers[depth])
	}
	return pid
}

func namespacePIDs(status []byte) []string {
	_, after, _ := strings.Cut(string(status), "\nNSpid:")
	line, _, _ := strings.Cut(after, "\n")
	return strings.Fields(line)
}
