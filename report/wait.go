package report

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/contain/contain/internal/sys/printable"
)

// A Wait is what a process was seen to be blocked on.
type Wait struct {
	Kind WaitKind `json:"kind"`
	// Operation is "read", "write", "open", "accept" or "connect", for a pipe, socket or terminal.
	Operation string `json:"operation,omitzero"`
	// Target is a network address or, if arguments were asked for, a path. It is untrusted text.
	Target string `json:"target,omitzero"`
	// Holders are the first few processes that could end the wait. There may be others that cannot be seen.
	Holders []Holder `json:"holders,omitzero"`
	// Others counts the pipes, sockets, terminals and locks that it waits for besides this one.
	Others int `json:"others,omitzero"`
}

// A WaitKind is a kind of [Wait]. Later versions may add more.
type WaitKind string

// The kinds of wait.
const (
	WaitChild    WaitKind = "child"    // the exit of a child
	WaitPipe     WaitKind = "pipe"     // the holders have its other end
	WaitLock     WaitKind = "lock"     // a lock on a file
	WaitSocket   WaitKind = "socket"   // the holders have its other end
	WaitTerminal WaitKind = "terminal" // input, or room for output
	WaitTimer    WaitKind = "timer"    // the passing of time
	WaitSignal   WaitKind = "signal"   // the holders are its children, whose exit sends one
	WaitThreads  WaitKind = "threads"  // each of its threads waits for another
	WaitShared   WaitKind = "shared"   // a lock or semaphore in memory that is shared between processes
	WaitSpinning WaitKind = "spinning" // nothing: it ran without a pause while it was watched
)

// A Holder is a process that could end another's [Wait].
type Holder struct {
	PID     int    `json:"pid"`
	Name    string `json:"name"`             // untrusted text
	Escaped bool   `json:"escaped,omitzero"` // as in [Process]
	Outside bool   `json:"outside,omitzero"` // it is no member of the workload
}

// String describes the holder in a form that is safe to print, such as "sleep (pid 15, escaped)".
func (h Holder) String() string {
	text := cmp.Or(printable.Escape(h.Name), "a process with no visible name") + " (pid " + strconv.Itoa(h.PID)
	if h.Outside {
		text += ", outside the workload"
	} else if h.Escaped {
		text += ", escaped"
	}
	return text + ")"
}

// String describes the wait in words that follow the name of a process, and are
// safe to print: "waits for a pipe that sleep (pid 15, escaped) holds open".
func (w Wait) String() string {
	text := w.describe()
	if w.Others > 0 {
		text += ", and for " + strconv.Itoa(w.Others) + " more"
	}
	return text
}

func (w Wait) describe() string {
	holders, target := printable.List(w.Holders, len(w.Holders)), printable.Escape(w.Target)
	if n := len(w.Holders); n == 2 || n == 3 {
		holders = printable.List(w.Holders[:n-1], n-1) + " and " + w.Holders[n-1].String()
	}
	optional := func(before, text, after string) string {
		if text == "" {
			return ""
		}
		return before + text + after
	}
	hold, waits := " hold", "waits for "
	if len(w.Holders) == 1 {
		hold = " holds"
	}
	if w.Operation == "write" {
		waits = "waits to write to "
	}
	switch {
	case w.Kind == WaitChild:
		return "waits for a child" + optional(": ", holders, "")
	case w.Kind == WaitPipe && w.Operation == "open":
		return "waits for the other end of a named pipe to be opened"
	case w.Kind == WaitPipe:
		return waits + "a pipe" + optional(" (", target, ")") + optional(" that ", holders, hold+" open")
	case w.Kind == WaitLock:
		return "waits for a lock on " + cmp.Or(target, "a file") + optional(" that ", holders, hold)
	case w.Kind == WaitSocket && w.Operation == "accept":
		return "waits for a connection" + optional(" on ", target, "")
	case w.Kind == WaitSocket && w.Operation == "connect":
		return "waits to connect" + optional(" to ", target, "")
	case w.Kind == WaitSocket && holders != "":
		return waits + "a socket connected to " + holders + optional(" at ", target, "")
	case w.Kind == WaitSocket:
		return waits + "a socket" + optional(" to ", target, "")
	case w.Kind == WaitTerminal && w.Operation == "write":
		return waits + "the terminal"
	case w.Kind == WaitTerminal:
		return "waits for input from the terminal"
	case w.Kind == WaitThreads:
		return "waits only for its own threads"
	case w.Kind == WaitShared:
		return "waits for a lock in shared memory"
	case w.Kind == WaitSpinning:
		return "is spinning: it runs without waiting for anything"
	default:
		return "waits for a " + printable.Escape(string(w.Kind))
	}
}

// Waits says what the processes in Tree were waiting for, the likeliest cause of
// a hang first. Each line is safe to print. A process that only waited for its
// children has none, since they do.
func (r Report) Waits() []string {
	suspects := slices.DeleteFunc(slices.Clone(r.Tree), func(p Process) bool { return p.suspicion() == 0 })
	slices.SortStableFunc(suspects, func(a, b Process) int { return b.suspicion() - a.suspicion() })
	var lines []string
	for _, p := range suspects {
		switch {
		case p.State == Stopped:
			lines = append(lines, p.String()+" is stopped")
		case p.WaitsFor == nil:
			lines = append(lines, p.String()+" is blocked in the kernel, at "+printable.Escape(cmp.Or(p.WaitChannel, "an unknown place")))
		default:
			lines = append(lines, p.String()+" "+p.WaitsFor.String())
		}
	}
	return lines
}

// suspicion ranks a process as the cause of a hang. Waits that never end by themselves come first.
func (p Process) suspicion() int {
	w := p.WaitsFor
	switch {
	case p.State == Stopped:
		return 5
	case w == nil && p.State == Uninterruptible:
		return 3
	case w == nil, w.Kind == WaitChild, w.Kind == WaitSignal && len(w.Holders) > 0:
		return 0
	case slices.ContainsFunc(w.Holders, func(h Holder) bool { return h.Escaped || h.PID == p.PID }):
		return 7
	case w.Kind == WaitLock, w.Kind == WaitTerminal, w.Operation == "write", w.Operation == "open":
		return 6
	case w.Kind == WaitThreads, w.Kind == WaitShared, w.Kind == WaitSpinning:
		return 4
	case w.Kind == WaitTimer, w.Kind == WaitSignal:
		return 1
	case w.Operation == "accept":
		return 2
	default:
		return 3
	}
}
