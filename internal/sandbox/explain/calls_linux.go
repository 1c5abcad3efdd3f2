package explain

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/wire"
)

// An intent is what a call means to do with a path.
type intent int

const (
	look    intent = iota // find out about it
	read                  // read it
	run                   // execute it
	write                 // write it, which must exist
	create                // write it, or make it
	makeNew               // make it, unless it exists
	remove                // take it from its directory
	replace               // put something else in its place
	open                  // as the next argument's flags say
	openHow               // as the flags to which the next argument points say
	connect               // the path is an address, whose length is the next argument
)

// cwd, as an operand's dir, is the working directory.
const cwd = -1

// An operand says which arguments of a call name a path.
type operand struct {
	intent    intent
	dir, path int
}

type call struct {
	wire.WatchedCall
	operands []operand
}

func on(number uint32, operands ...operand) call {
	return call{wire.WatchedCall{Number: number}, operands}
}

// unlessEmpty leaves out the form of a call that is about an open descriptor.
func (c call) unlessEmpty(flagsArg uint32) call {
	c.FlagsArg, c.SkipFlags = flagsArg, unix.AT_EMPTY_PATH
	return c
}

func calls() []call {
	return append(architectureCalls(),
		on(unix.SYS_OPENAT, operand{open, 0, 1}),
		on(unix.SYS_OPENAT2, operand{openHow, 0, 1}),
		on(unix.SYS_STATX, operand{look, 0, 1}).unlessEmpty(2),
		on(unix.SYS_FACCESSAT, operand{look, 0, 1}),
		on(unix.SYS_FACCESSAT2, operand{look, 0, 1}),
		on(unix.SYS_CHDIR, operand{look, cwd, 0}),
		on(unix.SYS_EXECVE, operand{run, cwd, 0}),
		on(unix.SYS_EXECVEAT, operand{run, 0, 1}),
		on(unix.SYS_MKDIRAT, operand{makeNew, 0, 1}),
		on(unix.SYS_MKNODAT, operand{makeNew, 0, 1}),
		on(unix.SYS_SYMLINKAT, operand{makeNew, 1, 2}),
		on(unix.SYS_LINKAT, operand{makeNew, 2, 3}),
		on(unix.SYS_UNLINKAT, operand{remove, 0, 1}),
		on(unix.SYS_RENAMEAT2, operand{remove, 0, 1}, operand{replace, 2, 3}),
		on(unix.SYS_TRUNCATE, operand{write, cwd, 0}),
		on(unix.SYS_FCHMODAT, operand{write, 0, 1}),
		on(unix.SYS_FCHOWNAT, operand{write, 0, 1}),
		on(unix.SYS_UTIMENSAT, operand{write, 0, 1}),
		on(unix.SYS_CONNECT, operand{connect, cwd, 1}),
	)
}

// Calls lists the system calls that the companion must be shown.
func Calls() (watched []wire.WatchedCall) {
	for _, c := range calls() {
		watched = append(watched, c.WatchedCall)
	}
	return watched
}
