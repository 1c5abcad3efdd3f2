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

	// Dirs are directories in which nothing called one of Names may appear.
	Dirs  []Listed
	Names []string
	Depth int // how far down in new directories to look, counted as Listed.Depth is
}

// Covered is a protected path, and the file that it named. If a process outside
// replaces the file, the kernel drops the mounts on it.
type Covered struct {
	Path  string
	Inode uint64
}

// Listed is a directory that need not be read again unless it has changed.
type Listed struct {
	Path    string
	Changed int64 // its ctime, in nanoseconds; 0 if that cannot be relied on
	Depth   int
}
