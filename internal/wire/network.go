package wire

import "os"

// A Network is what a sandbox's init does to its network namespace, beyond
// raising the loopback. Its files are ends of socket pairs; see package inside.
type Network struct {
	// Gateway leads to the gateway. Without one, the other settings but Host are empty.
	Gateway *os.File
	Listen  []Endpoint // the allowed addresses, which must answer from the start
	Files   []Text     // that send look-ups to the gateway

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
	Inside    *os.File // the other end of [Network.Gateway]
	Allow     []string // each a HOST[:PORT]
	Published []Publication
	OwnPorts  []int // at which the workload is known to serve
	Audited   bool  // there is an event log

	Proxy, NoProxy string // the caller's HTTPS_PROXY and NO_PROXY
}

// A Publication is a listening socket of the machine, and the port inside that it leads to.
type Publication struct {
	Listener *os.File
	Port     int
}
