package wire

import "os"

// A Plan says how to isolate a workload.
type Plan struct {
	// PIDNamespace gives the workload PID and mount namespaces with a matching
	// /proc, inside a user namespace if the caller lacks the privilege.
	PIDNamespace bool
	// ListenPID adds LISTEN_PID to the environment, with the leader's PID as the
	// leader sees it. It is for a PID namespace alone.
	ListenPID bool
	// Sandbox is nil for a PID namespace alone.
	Sandbox *Sandbox

	// HoldTerminal has the init do what [Inheritance] asks. The supervisor sets it.
	HoldTerminal bool

	// Program and ProgramFD are set by the supervisor, for a program that has been verified.
	Program   string
	ProgramFD int
	// So are Spawns, which has the init start other supervisors on request, and Empty, for no leader.
	Spawns, Empty bool
}

// LayerLock returns the lock of the plan's overlay, or nil.
func (p *Plan) LayerLock() *os.File {
	if p == nil || p.Sandbox == nil {
		return nil
	}
	return p.Sandbox.LayerLock
}

// Layer returns the mount of the workspace's overlay, or the zero Mount.
func (p *Plan) Layer() Mount {
	if p != nil && p.Sandbox != nil {
		for _, m := range p.Sandbox.Mounts {
			if m.Kind == Layered {
				return m
			}
		}
	}
	return Mount{}
}

// Close releases the plan's descriptors, except for its LayerLock, which a host must unlock.
func (p *Plan) Close() {
	if p != nil && p.Sandbox != nil {
		p.Sandbox.Ruleset.Close()
		p.Sandbox.Network.Close()
		if p.Sandbox.Guard != nil {
			p.Sandbox.Guard.Socket.Close()
		}
		if p.Sandbox.Watched != nil {
			p.Sandbox.Watched.Socket.Close()
		}
	}
}

// A Sandbox is the part of a [Plan] that restricts the workload. Every sandbox
// has its own session, no capabilities, and only the descriptors named for it.
type Sandbox struct {
	Dir string // the working directory, free of symbolic links

	// These two need a PID namespace.
	NetworkNamespace bool
	Mounts           []Mount // the whole file system, parents first, from "/" on
	Guard            *Guard  // what is then taken away, or nil
	Home             *Home   // nil unless there are Private or Cache mounts

	Network *Network // nil if the namespace needs nothing but its loopback

	Ruleset *os.File // a Landlock ruleset, or nil
	Handled uint64   // the file rights that Ruleset restricts
	Grants  []Grant  // rules for paths that the host could not yet open

	Filter  Filter
	Watched *Watched // nil unless refusals are to be explained

	LayerLock *os.File // the host's shared lock on the layer of a Layered mount
}

// LayerSocket reaches the sandbox's init, from the directory of the first Layered mount. For each
// connection the init drops the overlays' caches, and sends the sandbox's root directory or the text of an error.
const LayerSocket = "control"

// A Mount is one entry of the file system that a sandbox sees.
type Mount struct {
	Kind   MountKind
	Target string // absolute, and free of symbolic links
	Source string // a path outside, or a link's text
	Size   int64  // the most that Memory holds; 0 for the kernel's default
}

// A MountKind says what a [Mount] puts at its target.
type MountKind int

// The kinds of mount.
const (
	Scaffold  MountKind = iota // a read-only directory that holds later mounts
	ReadOnly                   // Source
	Writable                   // Source
	Link                       // a symbolic link to Source
	Proc                       // the PID namespace's /proc, read-only but for its processes' own files
	Terminals                  // a new set of pseudo-terminals
	Memory                     // an empty, writable tmpfs
	Layered                    // Target, with its changes going to the layer in Source
	Private                    // Source, which lies in the Home's Dir; with no Source, Target again, so that it cannot be renamed
	Cache                      // Target, with its changes going to the Home's layer that Source names
)

// A Home is what the sandboxes of one workspace keep between runs.
type Home struct {
	Dir     string   // free of symbolic links
	Indexes []string // files and trees in caches, of which the newer copy counts
}

// A Grant allows Landlock file rights beneath a path.
type Grant struct {
	Path   string
	Access uint64
}

// A Filter says what the seccomp filter refuses, beyond what it always does.
type Filter struct {
	Enabled     bool
	Internet    bool // every socket that is not a Unix socket
	UnixSockets bool // every Unix socket but a connected pair
	Connect     bool // connect(2), and the Unix sockets that can send without it
}
