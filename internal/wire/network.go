package wire

import (
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/report"
)

// A Network is what a sandbox's init does to its network namespace, beyond
// raising the loopback. Its files are ends of socket pairs; see package inside.
type Network struct {
	// Gateway leads to the gateway. Without one, the other settings but Host are empty.
	Gateway *os.File
	Listen  []Endpoint // the allowed addresses, which must answer from the start
	Files   []Text     // that send look-ups to the gateway, and make it trusted
	Given   []Text     // new files, in the directory that is mounted for them
	Agent   string     // where in that directory the SSH agent listens, if there is one

	// Host leads to a host that probes for readiness, or is nil.
	Host *os.File
}

// Close releases the network's descriptors.
func (n *Network) Close() {
	if n != nil {
		n.Gateway.Close()
		n.Host.Close()
	}
}

// An Endpoint is a TCP address.
type Endpoint struct {
	IP   string // 4 or 16 bytes
	Port int
}

// A Text is what a sandbox sees in place of a file.
type Text struct{ Path, Content string }

// Gateway is the settings of the companion that connects a sandbox to the network.
type Gateway struct {
	Inside    *os.File    // the other end of [Network.Gateway]
	Allow     []string    // each a HOST[:PORT]
	Open      bool        // the workload is private, and may reach anything
	User      *Credential // of that workload, unless it is the supervisor's
	Published []Publication
	OwnPorts  []int // at which the workload is known to serve
	Audited   bool  // there is an event log

	Interception *Interception // nil unless it runs in the second program

	Proxy, NoProxy string // the caller's HTTPS_PROXY and NO_PROXY
}

// A Publication is a listening socket of the machine, and the port inside that it leads to.
type Publication struct {
	Listener *os.File
	Port     int
}

// Namespaces is the settings of the companion that holds a private workload's namespaces.
type Namespaces struct {
	Mounts []Mount  // Writable, Memory or Link, in order
	Dirs   []string // that must exist afterwards
	Tmp    string   // where the machine sees the workload's /tmp

	IPv6       bool       // the machine may reach the outside by it
	Through    []Endpoint // on the loopback, which lead to the machine's
	LowestPort string     // that needs no privilege on the machine
	Published  []report.PublishedPort

	Offers, Offered *os.File // a pair, on which hosts offer the holder channels

	// The supervisor sets the rest.
	Gateway, Orders *os.File
	UserNamespace   bool
}

// Close releases the descriptors that came from the host.
func (p *Namespaces) Close() {
	p.Offers.Close()
	p.Offered.Close()
}

// A PrivateJob is what the host of a command needs of the private job that it runs in.
type PrivateJob struct {
	Tmp       string
	Published []report.PublishedPort
	Offers    *os.File
}

// A Child is how a private workload's holder is to start the program of an [Order].
type Child struct {
	Dir, Cgroup string
	Sys         *syscall.SysProcAttr
	Files       []*os.File // by descriptor number; nil is closed
	Terminal    *os.File   // for Sys.Foreground
}

// Close releases its descriptors.
func (s *Child) Close() {
	closeAll(s.Files)
	s.Terminal.Close()
}

// An Interception is the settings for what a gateway reads, and answers itself.
type Interception struct {
	Secrets, Requests, Refs []string // as in the sandbox's settings
	Values                  []Secret
	Agent                   string // the socket of the caller's SSH agent, if it is passed on
	Imposed                 Imposed

	Certificate, Roots string // as in [Authority]
	Key                Opaque
}

// A Secret is a variable, and what the workload has in its place, which is as long.
type Secret struct {
	Name, Placeholder string
	Value             Opaque
}

// Opaque is text that can be neither printed nor written as JSON.
type Opaque string

// Format prints a mark, whatever the verb.
func (Opaque) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "[hidden]") } // a State keeps its own errors

// MarshalText returns the same mark.
func (Opaque) MarshalText() ([]byte, error) { return []byte("[hidden]"), nil }

// Imposed is the variables that a gateway needs every command in its sandbox to have.
type Imposed struct{ Placeholders, Others config.Env }

// An AuthorityOrder asks the second program for an [Authority]. Both travel as JSON.
type AuthorityOrder struct {
	Hosts []string // to which it is constrained
	File  string   // the caller's SSL_CERT_FILE
	Dirs  []string // its SSL_CERT_DIR
	More  []string // further files of roots, which need not exist
}

// An Authority signs the certificates that a gateway shows to one sandbox.
type Authority struct {
	Certificate, Key []byte // in PEM
	Roots            []byte // the caller's, in PEM
	Keystore         []byte // the certificate and the roots, for Java
}

// SystemRoots lists the files in which distributions keep their roots.
func SystemRoots() []string {
	return []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}
}
