package contain

import (
	"github.com/contain/contain/internal/sandbox"
	"github.com/contain/contain/report"
)

// A Sandbox confines a workload that cannot be trusted. It needs Linux, but no
// privileges. The zero Sandbox is the strictest.
//
// The workload may write to its working directory, to the harmless devices and
// to a private directory, named by TMPDIR, that is removed afterwards. It may
// also read the system's directories and its own program. It has no network, no
// capabilities, a session and terminal of its own, and only the descriptors in
// the [Cmd]. A nil Cmd.Env stands for a short list of harmless variables, which
// [Cmd.Environ] returns. See Profile for work in a repository.
//
// Credentials and untracked secrets, such as .env, are hidden. Git's hooks and the
// settings that editors and agents obey cannot be changed: what is written at such a
// name is set aside, and listed in the Result's Sandbox.Unprotected. To open such a
// path, or to have the home directory as the workspace, name it in Read or Write.
//
// A sandbox consists of these protections. Start fails, with an error that names
// them and matches [errors.ErrUnsupported], if the machine cannot give them all.
//
//	read          it reads no other file
//	write         it writes, creates, removes and renames no other file
//	metadata      it changes no other file's mode, owner, times or attributes
//	network       it reaches nothing outside by IP or an abstract socket
//	unix-sockets  it reaches no Unix socket outside its writable paths
//	cgroup        it cannot leave or change its cgroup
//	signals       it signals no outside process
//	trace         it cannot trace one, or read its memory or environment
//	privileges    it gains none
//	terminal      it cannot type into the caller's terminal
//
// A Sandbox may be shared by commands, as long as it is not changed.
type Sandbox struct {
	// Read and Write name further files and directory trees. They must exist.
	// Relative paths start from the caller's working directory, not from Cmd.Dir.
	Read, Write []string

	// HostNetwork lets the workload use the machine's network.
	HostNetwork bool

	// AllowHosts lets the workload make TCP connections to these, and to nothing
	// else. Each is HOST or HOST:PORT, where a host is a name, "*." and a name, an
	// address, or "localhost" for the machine's loopback. With no port it means 80
	// and 443. Connections go through the caller's HTTPS_PROXY, if it has one, and
	// the workload does not inherit the caller's proxy variables. What was refused
	// is listed in the Result's Sandbox.Denied.
	AllowHosts []string

	// Publish lets the machine's loopback reach servers on the sandbox's. Start
	// fails if a port is in use. Like AllowHosts, it needs namespaces, and cannot
	// go with HostNetwork.
	Publish []PublishedPort

	// Secrets are variables that the workload can use and cannot read. Each is
	// NAME@HOST[:PORT], and allows that host. The value comes from Cmd.Env, or else from
	// the caller's environment. The workload gets a placeholder, which is replaced in the
	// headers of its HTTPS requests to that host alone. The value is never stored, so a
	// restart takes it from its own caller.
	//
	// This and the next three need the program contain-mcp, beside the caller's
	// own executable or beside Cmd.Supervisor.
	Secrets []string

	// AllowHTTP allows a host for the listed requests and no others. Each is
	// "METHOD HOST[:PORT]/PATH". In PATH, * matches within a segment, and ** any segments.
	AllowHTTP []string

	// AllowPush lets Git push to these refs and no others, at the hosts in Secrets and
	// AllowHTTP. A * also matches slashes. A host that has a secret then gets only Git's
	// own requests, and those in AllowHTTP.
	AllowPush []string

	// SSHAgent lets the workload list the keys of the caller's SSH agent, and sign with them.
	SSHAgent bool

	// ListenUnix is for a workload that must serve on a Unix socket. A kernel that
	// cannot tell one socket's path from another's otherwise leaves it none; it
	// then keeps them, and can connect to nothing at all.
	ListenUnix bool

	// Waive names protections that the workload may run without. One that the machine
	// can give is still enforced, unless that takes refusing every Unix socket.
	// The Result says which were.
	Waive []string

	// Profile, if not empty, names a set of further settings. The only one is "dev":
	// the Git repository around the workspace is writable, the toolchains on PATH and
	// their variables are passed in, and the workload has a private home, in which
	// the caller's downloads and build caches serve.
	Profile string

	// Workspace is the directory that the workload may write. Empty means its
	// working directory. Otherwise Cmd.Dir grants nothing, and must lie in a path that is open.
	Workspace string

	// DenyWrite and Hide take access away: the first leaves paths read-only, and
	// the second unreadable. They win over the workspace and over any wider Read
	// or Write. Each is a path or a pattern of [path.Match], in which ** also
	// stands for any number of directories. They add the protections "deny-write"
	// and "hide". A path that does not exist yet is protected once it appears. If the
	// workload may have made it, it is listed in the Result's Sandbox.Unprotected.
	DenyWrite, Hide []string

	// TmpSize, if not zero, is how many bytes each of /tmp and /dev/shm can hold. /tmp is then in memory.
	TmpSize int64

	// Overlay, if not empty, names a layer to which the workspace's changes go, so
	// that the real files stay as they are. A later workload with the same name
	// continues in it, but only one at a time. Paths in Write that lie outside the
	// workspace are written as usual. See package [github.com/contain/contain/overlay].
	Overlay string

	// Explain lists what the sandbox refuses in the Result's Sandbox.Denied. It
	// slows each call that names a path, and allows nothing more.
	Explain bool
}

// A PublishedPort leads from a port on the machine's loopback to one in a [Sandbox], or in a [Private] workload.
type PublishedPort = report.PublishedPort

// A Protection is one part of a [Sandbox], as this machine can give it.
type Protection struct {
	Name      string
	Available bool   // if not, a sandbox must waive it
	Detail    string // why it is not available, or a drawback of how it is; may be empty
}

// Protections finds out, by trying, what the zero [Sandbox] would enforce on
// this machine. It returns nil on a system that has no sandbox at all.
func Protections() []Protection {
	host, ok := sandbox.Probe()
	if !ok {
		return nil
	}
	decision := sandbox.Decide(host, sandbox.Policy{}, nil)
	var protections []Protection
	for _, name := range sandbox.Protections() {
		p := Protection{Name: string(name), Available: true}
		if name == sandbox.UnixSockets && decision.Filter.UnixSockets {
			p.Detail = "by refusing every Unix socket, for want of Landlock ABI 9"
		}
		if name == sandbox.Network && decision.Filter.Internet {
			p.Detail = "by refusing loopback too, for want of namespaces"
		}
		for _, gap := range decision.Missing {
			if gap.Protection == name {
				p.Available, p.Detail = false, gap.Reason+"; this machine has "+host.String()
			}
		}
		protections = append(protections, p)
	}
	return protections
}

// Private gives a workload its own localhost, /tmp, /var/tmp, /dev/shm and IPC,
// which are gone when it ends. It is no sandbox: other files and the variables are as
// outside, and TCP and UDP reach all that the machine can, except for its loopback.
//
// It needs Linux. If the machine cannot give all of this, Start fails with an error
// that names what is missing, and matches [errors.ErrUnsupported].
type Private struct {
	// Publish lets the machine's loopback reach servers on the workload's.
	Publish []PublishedPort

	// AnyPort publishes a port on another number if the wanted one is in use, where
	// Start would otherwise fail. The named package's Workload.Published says which.
	AnyPort bool

	// Share names files and directories in the machine's /tmp, /var/tmp or /dev/shm
	// that the workload is to see too. It always sees the directory there that holds
	// its working directory, its program, its home or a part of its PATH.
	Share []string
}
