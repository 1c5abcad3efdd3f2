package gateway

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/internal/wire"
)

// detached returns a gateway that has no sockets.
func detached(allow ...string) *gateway {
	rules, _ := rule.ParseAll(allow)
	return &gateway{rules: newPermits(rules), tally: newTally(), names: newNames(newPermits(rules), maxListeners, func(string, netip.Addr, []int) error { return nil })}
}

func query(name string, kind dnsmessage.Type) []byte {
	packed, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}}).Pack()
	return packed
}

func TestEachNameKeepsAnAddressOfItsOwn(t *testing.T) {
	g := detached("*.example.com", "198.18.0.3")
	var got []string
	for _, name := range []string{"a.example.com.", "b.example.com.", "A.Example.com."} {
		var m dnsmessage.Message
		if err := m.Unpack(g.answer(query(name, dnsmessage.TypeA))); err != nil || len(m.Answers) != 1 {
			t.Fatalf("%s: got %v, %v", name, m, err)
		}
		got = append(got, netip.AddrFrom4(m.Answers[0].Body.(*dnsmessage.AResource).A).String())
	}
	if want := "[198.18.0.2 198.18.0.4 198.18.0.2]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestTheLedgerIsBounded(t *testing.T) {
	g := detached("*.example.com")
	for i := range 1000 {
		g.tally.connected(g.account(fmt.Sprint("n", i, ".example.com"), 443))
		g.answer(query(fmt.Sprint("n", i, ".example.org."), dnsmessage.TypeA))
	}
	f := g.tally.findings(wire.Brief{}, false)
	if rest := f.Hosts[len(f.Hosts)-1]; len(f.Hosts) != maxAccounts+1 || rest.Host != "*.example.com" || rest.Connections != 1000-maxAccounts {
		t.Errorf("%d hosts, and the last is %+v", len(f.Hosts), rest)
	}
	if len(f.Denied) != 64 || f.Unlisted != 1000-64 {
		t.Errorf("%d refusals, and %d more", len(f.Denied), f.Unlisted)
	}
}

func TestRemediesAreTrue(t *testing.T) {
	g := detached("deb.example.com")
	for _, name := range []string{"_http._tcp.deb.example.com.", "_http._tcp.deb.example.org.", "_db._tcp.example.net."} {
		g.answer(query(name, dnsmessage.TypeSRV))
	}
	for _, name := range []string{"deb.example.com.", "deb.example.org.", "metadata.google.internal."} {
		g.answer(query(name, dnsmessage.TypeA))
	}
	var got []string
	for _, d := range g.tally.findings(wire.Brief{}, false).Denied {
		got = append(got, fmt.Sprint(d.Target, " ", d.Count, " ", *cmp.Or(d.Remedy, new("none"))))
	}
	if want := []string{"deb.example.org 1 --allow-host deb.example.org", "example.net 1 none", "metadata.google.internal 1 none"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// connected returns the two ends of a connection on the loopback.
func connected(t *testing.T) (client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Check(t, err)
	defer listener.Close()
	client, err = net.Dial("tcp", listener.Addr().String())
	testbed.Check(t, err)
	server, err = listener.Accept()
	testbed.Check(t, err)
	t.Cleanup(func() { client.Close(); server.Close() })
	return client, server
}

// The gateway has no socketTable here, as on a kernel with no sock_diag.
func TestPeerThatStallsIsGivenUp(t *testing.T) {
	g := detached()
	g.patience, g.links.most = 50*time.Millisecond, 1
	workload, inner := connected(t)
	outer, _ := connected(t)
	l := g.newLink(inner.(*net.TCPConn), "example.com:7000", new(account))
	l.connect(&side{socket: outer.(*net.TCPConn)})
	g.links.add(l)
	go func() {
		defer g.links.remove(l)
		g.relay(l, nil)
	}()
	if _, err := workload.Write(make([]byte, 1<<20)); err != nil {
		t.Fatal(err)
	}
	workload.Close()
	testbed.Await(t, "the peer to be given up", func() bool { return !g.deliver(time.Time{}, false) })
	if lost := g.tally.findings(wire.Brief{}, false).Lost; !strings.HasSuffix(lost, "example.com:7000: it took nothing for 50ms") {
		t.Errorf("got %q", lost)
	}
}

func TestFamiliesTakeTurns(t *testing.T) {
	var addrs []netip.Addr
	for text := range strings.FieldsSeq("2001:db8::1 2001:db8::2 2001:db8::3 192.0.2.1") {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	if got, want := fmt.Sprint(alternate(addrs)), "[2001:db8::1 192.0.2.1 2001:db8::2 2001:db8::3]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// Only an allowed name, or localhost, gets an address.
func FuzzQuery(f *testing.F) {
	for _, name := range []string{"a.example.com.", "example.org.", "localhost.", ".", "1.0.0.127.in-addr.arpa."} {
		for _, kind := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA, dnsmessage.TypePTR} {
			f.Add(query(name, kind))
		}
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		answer := detached("*.example.com").answer(sent)
		if answer == nil {
			return
		}
		var m dnsmessage.Message
		if err := m.Unpack(answer); err != nil || !m.Response {
			t.Fatalf("got %v, %v", m, err)
		}
		for _, record := range m.Answers {
			if name := strings.ToLower(record.Header.Name.String()); name != "localhost." && !strings.HasSuffix(name, ".example.com.") {
				t.Fatalf("%q has an address", name)
			}
		}
	})
}

// A tunnel opens only on a status of 2xx, and no byte of the server's is lost.
func FuzzProxyAnswer(f *testing.F) {
	for _, answer := range []string{"HTTP/1.1 200 OK\r\nVia: a\r\n\r\nSSH-2.0\r\n\r\n", "HTTP/1.0 200\n\nx", "HTTP/1.1 407 No\r\n\r\n", "SSH-2.0\r\n\r\n"} {
		f.Add([]byte(answer))
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		from := bytes.NewReader(sent)
		if readProxyAnswer(from) != nil {
			return
		}
		rest, _ := io.ReadAll(from)
		head := strings.ReplaceAll(string(sent[:len(sent)-len(rest)]), "\r\n", "\n")
		if strings.Index(head, "\n\n") != len(head)-2 || strings.TrimLeft(strings.Fields(head)[1], "0")[0] != '2' {
			t.Fatalf("it took %q for success", head)
		}
	})
}
