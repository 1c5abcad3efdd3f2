// Package git lets Git work in a sandbox as it does outside, and keeps what it
// writes there from running outside.
//
// A [Survey] finds what to protect, and makes private copies of Git's configuration,
// without credentials. Its [State] later carries the harmless changes back, disarms
// the repositories that were made inside, and judges tracked files by their content.
//
// Configuration, the index and objects are read by Git itself, with commands that
// run nothing from the repository. The package waits for those commands, so it is
// not for a process that reaps every child.
package git

// A Tool is the machine's Git. The zero Tool stands for a machine without one.
type Tool struct {
	Path string
	Env  []string // the variables that lead to the user's configuration
	User *User    // who runs it, if not the caller
}

// A User is an account's IDs.
type User struct {
	UID, GID uint32
	Groups   []uint32
}

// A State is what a sandbox's repositories were like at its start. It holds no secret.
type State struct {
	Tool     Tool
	Dir      string   // [Site.Dir]
	Inside   string   // [Site.Inside]
	Writable []string // the trees that the workload can write
	GitDirs  []string // the Git directories in them
	Trusted  []string // the files in those that a mount protects, or that the caller has opened
	Pointers []string // the linked worktrees and submodules whose .git no mount protects
	Borrowed []string // the directories of objects that were opened
	Steps    []string // digests of the commands of pending rebases
	Private  []Private
	Known    []string // the common directories whose references were noted
	Layered  []string // [Site.Layered]
	Held     Held     // of their overlay

	Ignores    string // the user's file of ignored names, if the sandbox can read it
	LacksRules bool   // Git in the sandbox may not ignore all that it does outside

	unheld map[string][]change //nolint:unused // on other systems
}

// Held is the file in which an overlay keeps its changes to Git's settings until it is applied. Each
// line has four quoted strings: a file of configuration, a key, and its values before and after.
type Held string

// A key names a setting. Its section and name are in lower case.
type key struct{ section, subsection, name string } //nolint:unused // on other systems

// A change gives a key new values, or none.
//
//nolint:unused // on other systems
type change struct {
	key
	before, after []string
}

// A Private is a file or directory of which the sandbox sees a copy.
//
// For a file, a symbolic link to the copy must be mounted over Path: Git replaces
// its configuration by renaming, which a mount refuses, but it follows a link first.
type Private struct {
	Path     string
	Copy     string // in the sandbox
	IsDir    bool
	ReadOnly bool // no change is carried back, so the copy's directory must not be writable
}

// A Finding is something that a sandbox wrote, and that Git outside must not obey.
type Finding struct {
	Path    string
	What    string // such as "the settings core.fsmonitor, alias.x"; chosen by the workload
	Kept    string // where it is now; empty if it could not be set aside
	Restore string // a shell command that puts it back
}
