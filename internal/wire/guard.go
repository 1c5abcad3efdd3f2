package wire

import (
	"os"
)

// A Guard takes access away from a sandbox, once its mounts are in place. Its paths
// are absolute, and only their last elements may be symbolic links.
type Guard struct {
	Pins   []Pins  // parents first
	Covers []Cover // parents first

	Socket *os.File // on which the init is sent each [Repair]; set by the supervisor
}

// Pins are the paths in one writable mount that cannot be renamed or removed.
type Pins struct {
	Mount string
	Paths []string
}

// A Cover changes the access to a path and all that is beneath it.
type Cover struct {
	Kind CoverKind
	Path string
	Text string // for the kinds that name it
}

// A CoverKind says what a [Cover] leaves of the access to its path.
type CoverKind int

// The kinds of cover.
const (
	Hidden      CoverKind = iota // none
	Frozen                       // reading
	Reopened                     // what there was before any cover
	Substituted                  // a read-only file that holds Text
	Linked                       // a symbolic link to Text
	Bound                        // what the sandbox has at the path Text
)

// A Repair has a sandbox's init mount those of the covers that are not in place.
type Repair struct {
	Covers []Cover // parents first
	// LastRun asks for [Repaired.LastRun], which costs a look at every thread.
	LastRun bool
}

// Repaired answers a [Repair].
type Repaired struct {
	// Activity changes whenever a process of the workload runs. It is 0 if there is none.
	Activity uint64
	// LastRun is a time, in nanoseconds, after which none has run. A workload that tries can run unseen.
	LastRun int64
	Failed  *Failure
}

// A Watch is what a sandbox's guard must know of the state of things at the start.
type Watch struct {
	Began   int64 // in nanoseconds, by the clock that stamps files
	User    *Credential
	Env     []string // the workload's variables, without their values
	Empty   bool     // no process runs before the first command
	Layered bool     // the workload's changes to the tree go to an overlay

	Covers []Cover
	Opened []string // the paths that the caller named, which are exempt
	// These are the caller's patterns for what is read-only and hidden. A match that is not Known is new, and so is a .git.
	Patterns, HiddenPatterns, Known []string

	Tree      Tree
	Settings  []File // those with obeyed names that no cover holds
	Readable  []File // those with a secret's name that were judged harmless
	Histories []History
	Git       string // a git.State, from [Pack]
	Memory    string // the directory that remembers which files have been hidden

	Socket *os.File // the other end of [Guard.Socket]; nil without namespaces
}

// A File is a path with what it named.
type File struct {
	Path    string
	Version Version
	Content *string // to put back, if Git tracks it
}

// A Version of a file differs from any other.
type Version struct {
	Inode         uint64
	Changed, Size int64
	Mode          uint32
}

// A History is the kept history of a Git directory.
type History struct {
	GitDir, Restore string
}

// A Tree is what a search of the workspace has seen. There are many directories, and structs are slow to send.
type Tree struct {
	Root         string
	Skip, Obeyed []string
	Dirs         []string
	Changed      []int64  // of each of Dirs
	Entries      []string // likewise
}
