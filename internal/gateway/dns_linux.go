package gateway

import (
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/gateway/rule"
)

const (
	maxQuery      = 1232 // bytes
	queryPatience = 10 * time.Second
	answerSeconds = 300
)

func (g *gateway) answerDatagram(fd int) (more bool) {
	var query [maxQuery]byte
	n, from, err := unix.Recvfrom(fd, query[:], 0)
	if err != nil {
		return false
	}
	if answer := g.answer(query[:n]); answer != nil && from != nil {
		_ = unix.Sendto(fd, answer, 0, from) // a client that gets no answer asks again
	}
	return true
}

func (g *gateway) answerStream(conn *os.File) {
	l := &link{}
	if !g.links.add(l) {
		reset(conn)
		return
	}
	go func() {
		defer g.links.remove(l)
		defer conn.Close()
		for buffer := make([]byte, maxQuery); ; {
			_ = conn.SetDeadline(time.Now().Add(queryPatience))
			_, err := io.ReadFull(conn, buffer[:2])
			size := binary.BigEndian.Uint16(buffer)
			if err != nil || size > maxQuery {
				return
			}
			if _, err := io.ReadFull(conn, buffer[:size]); err != nil {
				return
			}
			answer := g.answer(buffer[:size])
			if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...)); err != nil {
				return
			}
		}
	}()
}

// answer returns the response to a query, or nil if it is none. It asks nobody.
func (g *gateway) answer(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	response := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, Response: true, OpCode: header.OpCode, Authoritative: true,
		RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	switch question, err := parser.Question(); {
	case err != nil:
		response.RCode = dnsmessage.RCodeFormatError
	case header.OpCode != 0 || question.Class != dnsmessage.ClassINET:
		response.RCode, response.Questions = dnsmessage.RCodeNotImplemented, []dnsmessage.Question{question}
	default:
		var addr netip.Addr
		addr, response.RCode = g.lookUp(question)
		response.Questions, response.Answers = []dnsmessage.Question{question}, records(question, addr)
	}
	packed, _ := response.AppendPack(make([]byte, 0, 128)) // nil for a name that cannot be written back
	return packed
}

func (g *gateway) lookUp(q dnsmessage.Question) (netip.Addr, dnsmessage.RCode) {
	name, valid := rule.Name(q.Name.String())
	switch {
	case name == rule.Localhost && q.Type == dnsmessage.TypeAAAA:
		return netip.IPv6Loopback(), dnsmessage.RCodeSuccess
	case name == rule.Localhost:
		return rule.Loopbacks()[0], dnsmessage.RCodeSuccess
	case q.Type == dnsmessage.TypePTR && strings.HasSuffix(name, ".arpa"): // servers ask this about their clients
		return netip.Addr{}, dnsmessage.RCodeNameError
	case q.Type != dnsmessage.TypeA && q.Type != dnsmessage.TypeAAAA:
		return netip.Addr{}, g.lookUpOther(name, q.Type)
	}
	addr, err := netip.Addr{}, errNotAllowed
	if valid {
		addr, err = g.names.address(name)
	}
	count := 1
	if q.Type == dnsmessage.TypeAAAA { // which is the other half of one look-up
		count = 0
	}
	switch {
	case err == nil:
		return addr, dnsmessage.RCodeSuccess
	case !errors.Is(err, errNotAllowed):
		g.tally.deny(name, "", count)
		if ports := g.rules.now().Ports(name); len(ports) > 0 { // unless it has just been revoked
			g.tally.fail(g.account(name, ports[0]), err, count)
		}
		return addr, dnsmessage.RCodeServerFailure
	case valid && !rule.IsMetadataName(name):
		g.tally.deny(name, rule.Remedy(name, 0), count)
	default:
		g.tally.deny(name, "", count)
	}
	return addr, dnsmessage.RCodeNameError
}

// lookUpOther answers a question for something other than an address. No flag would
// give that, so a refusal has no remedy.
func (g *gateway) lookUpOther(name string, kind dnsmessage.Type) dnsmessage.RCode {
	host := name
	for strings.HasPrefix(host, "_") && strings.Contains(host, ".") { // _http._tcp.example.com is about example.com
		_, host, _ = strings.Cut(host, ".")
	}
	switch {
	case len(g.rules.now().Ports(name)) == 0 && len(g.rules.now().Ports(host)) == 0:
		g.tally.deny(host, "", 0)
		return dnsmessage.RCodeNameError
	case kind == dnsmessage.TypeSRV, kind == dnsmessage.TypeMX, kind == dnsmessage.TypeTXT:
		return dnsmessage.RCodeNotImplemented // to say that there are none might be false
	}
	return dnsmessage.RCodeSuccess
}

// records returns addr, if it is what was asked for.
func records(q dnsmessage.Question, addr netip.Addr) []dnsmessage.Resource {
	header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: answerSeconds}
	switch {
	case q.Type == dnsmessage.TypeA && addr.Is4():
		return []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}}}
	case q.Type == dnsmessage.TypeAAAA && addr.Is6():
		return []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}}}
	}
	return nil
}
