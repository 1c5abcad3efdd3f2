package wire

// A Guard takes access away from a sandbox, once its mounts are in place. Its paths
// are absolute, and only their last elements may be symbolic links.
type Guard struct {
	Pins   []Pins  // parents first
	Covers []Cover // parents first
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
}

// A CoverKind says what a [Cover] leaves of the access to its path.
type CoverKind int

// The kinds of cover.
const (
	Hidden   CoverKind = iota // none
	Frozen                    // reading
	Reopened                  // what there was before any cover
)

// A Watch names the protected paths that no mount can hold, to be looked at after the run.
type Watch struct {
	Patterns []string  // of package glob; a match that is not Known is new
	Known    []Covered // what was there at the start
	// SetAside are paths that only do harm, and are renamed if they appear.
	SetAside []string

	// Nothing called one of Names may appear in Root, or in Depth levels of directories below.
	Root  string
	Names []string
	Depth int
	// Dirs are those directories, as what follows Root in their paths. One need not be read again
	// if its ctime, in nanoseconds, is still that in Changed. There are many, and structs are slow to send.
	Dirs    []string
	Changed []int64
}

// Covered is a protected path, and the file that it named. If a process outside
// replaces the file, the kernel drops the mounts on it.
type Covered struct {
	Path  string
	Inode uint64 // 0 if it does not matter which file it is
	Born  int64  // in nanoseconds, if known; a file system may give a new file the number of one just removed
}
