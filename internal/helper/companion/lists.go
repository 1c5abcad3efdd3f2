package companion

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/contain/contain/internal/wire"
)

// Lists keeps the findings of a workload and, apart from those, of each command that runs
// in it. Each list is bounded, so a full one must not stand for a later command.
// The zero value is ready. It is not safe for concurrent use.
type Lists struct {
	workload wire.Findings
	recent   wire.Findings
	commands map[int]*commandList
}

type commandList struct {
	wire.Findings
	began time.Time
}

// All yields the lists into which a finding goes now.
func (l *Lists) All() iter.Seq[*wire.Findings] {
	return func(yield func(*wire.Findings) bool) {
		for _, c := range l.commands {
			if !yield(&c.Findings) {
				return
			}
		}
		if yield(&l.recent) {
			yield(&l.workload)
		}
	}
}

// Idle reports whether no command is running.
func (l *Lists) Idle() bool { return len(l.commands) == 0 }

// Lose notes a loss from something that began at that time. It is for the commands
// that have been running since, or if there are none for the workload.
func (l *Lists) Lose(began time.Time, text string) {
	told := false
	for _, c := range l.commands {
		if !c.began.After(began) {
			c.Lost, told = cmp.Or(c.Lost, text), true
		}
	}
	if !told {
		l.workload.Lost = cmp.Or(l.workload.Lost, text)
	}
}

// Began returns when a command was first asked about. For the workload it is zero.
func (l *Lists) Began(command int) time.Time {
	if command == 0 || command == wire.Recent {
		return time.Time{}
	}
	if l.commands == nil {
		l.commands = map[int]*commandList{}
	}
	if l.commands[command] == nil {
		l.commands[command] = &commandList{began: time.Now()}
	}
	return l.commands[command].began
}

// Answer returns a copy of the list that the question is about. A command's list begins
// with the first question, and ends with the last, unless something is pending.
func (l *Lists) Answer(question wire.Brief, pending bool) wire.Findings {
	f := l.workload
	if question.Command == wire.Recent {
		f, l.recent = l.recent, wire.Findings{}
	} else if !l.Began(question.Command).IsZero() {
		f = l.commands[question.Command].Findings
	}
	if question.Forget || (question.Finish && !pending) {
		delete(l.commands, question.Command)
	}
	f.Denied, f.Pending = slices.Clone(f.Denied), pending
	return f
}
