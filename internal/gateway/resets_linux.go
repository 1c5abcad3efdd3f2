package gateway

import (
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/gateway/inside"
	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/internal/sys/procfs"
)

// noteReset names a connection that the sandbox's kernel has refused, since the
// gateway does not listen there. The reset comes from where the workload wanted to go.
func (g *gateway) noteReset(fd int, hasIPHeader bool) (more bool) {
	var packet [128]byte
	n, from, err := unix.Recvfrom(fd, packet[:], 0)
	if err != nil {
		return false
	}
	tcp := 0
	if hasIPHeader {
		tcp = 4 * int(packet[0]&0xf)
	}
	addr := addrPort(from).Addr()
	if own := string(addr.AsSlice()); n < tcp+2 || own == inside.Own4 || own == inside.Own6 {
		return true
	}
	host, port := g.names.host(addr), int(binary.BigEndian.Uint16(packet[tcp:]))
	if rule.IsLoopback(host) {
		host = rule.Localhost
	}
	switch {
	case addr.IsLoopback() && !g.services.has(port): // the workload called a server of its own
	case addr.IsLinkLocalUnicast() || rule.IsMetadata(addr) || port == 0: // a cloud's credentials are there, and SDKs try it unasked
		g.tally.deny(rule.Join(host, port), "", 1)
	default:
		g.tally.deny(rule.Join(host, port), rule.Remedy(host, port), 1)
	}
	return true
}

// services knows the ports at which a workload that calls its loopback may mean the machine's.
type services struct {
	inside []int // known to be the workload's own

	mu     sync.Mutex
	open   []int
	expiry time.Time
}

func (s *services) has(port int) bool {
	if slices.Contains(s.inside, port) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().After(s.expiry) {
		s.open, s.expiry = procfs.ListeningPorts(), time.Now().Add(lookUpLife)
	}
	return slices.Contains(s.open, port)
}
