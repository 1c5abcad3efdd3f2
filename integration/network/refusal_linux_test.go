package network_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
)

// expectSilence checks that nothing has reached a web site, and then that something could have.
func (s *site) expectSilence() {
	s.t.Helper()
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + s.ip + "/proof")
	testbed.Check(s.t, err)
	response.Body.Close()
	if log := s.log.with(""); len(log) != 2 {
		s.t.Errorf("besides the test's own connection and request, the forbidden server saw more: %q", log)
	}
}

func TestForbiddenServerSeesNothing(t *testing.T) {
	// In these, OK is the allowed name and BAD the forbidden one.
	for name, c := range map[string]struct{ script, says, denied string }{
		"by name":                                {"curl -sS http://BAD/", "Could not resolve", "BAD => --allow-host BAD"},
		"by address":                             {"curl -sS http://BAD_IP/", "(7)", "BAD_IP:80 => --allow-host BAD_IP"},
		"by a redirect":                          {"curl -sSL http://OK/", "Could not resolve", "BAD => --allow-host BAD"},
		"by an allowed name at a chosen address": {"curl -sS --resolve OK:80:BAD_IP http://OK/", "(7)", "BAD_IP:80 => --allow-host BAD_IP"},
		"by a name that ends alike":              {"curl -sS http://notOK/", "Could not resolve", "notOK => --allow-host notOK"},
		"by a name that ends like a pattern":     {"curl -sS http://xgit.OK/", "Could not resolve", "xgit.OK => --allow-host xgit.OK"},
		"by a name that begins alike":            {"curl -sS http://OK.example.org/", "Could not resolve", "OK.example.org => --allow-host OK.example.org"},
		"by another port":                        {"curl -sS http://OK:8080/", "(7)", "OK:8080 => --allow-host OK:8080"},
		"by a forged Host":                       {"curl -sS --fail-with-body -H 'Host: BAD' http://OK/", "to allow it: --allow-host BAD", "BAD:80 => --allow-host BAD"},
		"by a forged Host in a later request":    {"curl -sS http://OK/ --next -f -H 'Host: BAD' http://OK/", "403", "BAD:80 => --allow-host BAD"},
		"by a forged target":                     {"curl -fsS -x http://OK:80 -H 'Host: OK' http://BAD/", "403", "BAD:80 => --allow-host BAD"},
		"by a forged server name":                {"curl -ksS --connect-to BAD:443:OK:443 https://BAD/", "access denied", "BAD:443 => --allow-host BAD"},
		"by a tunnel":                            {"curl -sS -p -x http://OK:80 http://BAD/", "403", "OK:80"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			need(t, "curl")
			bad := newSite(t).web(nil)
			ok := newSite(t).web(http.RedirectHandler("http://"+bad.name+"/", http.StatusFound)).tcp(8080, func(*net.TCPConn) { bad.log.add("another port") })
			fill := strings.NewReplacer("BAD_IP", bad.ip, "BAD", bad.name, "OK", ok.name).Replace
			for _, alias := range []string{"notOK", "xgit.OK", "OK.example.org"} {
				bad.alias(fill(alias))
			}
			target, _, _ := strings.Cut(fill(c.denied), " ")
			o := u.fail(u.sandbox(fill("--allow-host OK --allow-host *.git.OK"), fill(c.script)), fill(c.says), "contain: the sandbox refused to connect to "+target)
			if lines := strings.Count(o.stderr, "contain: "); lines != 1 {
				t.Errorf("contain said %d lines: %s", lines, o.stderr)
			}
			u.expectDenied(fill(c.denied))
			bad.expectSilence()
			if forged := ok.log.with(bad.name); len(forged) > 0 {
				t.Errorf("the allowed server saw %q", forged)
			}
		})
	}
}

func TestDNSCarriesNothingOut(t *testing.T) {
	u := newUser(t)
	s := unlistedSite(t).web(nil)
	zone.Store(s.name, s.ip)
	absent := "absent." + s.name // which the machine's search domain must not complete
	u.expect(u.sandbox("--allow-host "+s.name+" --allow-host "+s.ip+" --allow-host "+absent,
		fmt.Sprintf("$PEER get http://secret.%[1]s/ >&2; $PEER get http://absent.%[1]s/ >&2; $PEER udp %[2]s:53; $PEER send %[2]s:53 >&2; $PEER get http://%[1]s/", s.name, dnsAddress)), "hello")
	asked := queries.with(s.name)
	if len(asked) == 0 {
		t.Error("the allowed name was not looked up")
	}
	for _, name := range asked {
		if name != s.name && name != absent {
			t.Errorf("the DNS server was asked for %s", name)
		}
	}
}

func TestAnswerThatChangesIsJudgedAgain(t *testing.T) {
	u := newUser(t)
	ok, bad := unlistedSite(t).web(nil), unlistedSite(t).web(nil)
	zone.Store(ok.name, ok.ip)
	u.start("job", "--empty --allow-host "+ok.name+" --allow-host "+ok.ip)
	get := func() outcome {
		return u.finish(u.contain("exec --report report.json job --", peer(t), "get", "http://"+ok.name))
	}
	if o := get(); o.stdout != "hello" {
		t.Fatalf("got %+v", o)
	}
	zone.Store(ok.name, bad.ip)
	var o outcome
	testbed.Await(t, "the new answer to be refused", func() bool {
		o = get()
		return o.status != 0 || len(bad.log.with("")) > 0
	})
	if want := "DNS gives its address as " + bad.ip + ", which is a loopback address"; !strings.Contains(o.stderr, want) {
		t.Errorf("got %+v, want %q", o, want)
	}
	u.expectDenied(ok.name + ":80 => --allow-host " + bad.ip)
	bad.expectSilence()
}

func TestUDPStaysClosed(t *testing.T) {
	u := newUser(t)
	s := newSite(t)
	conn, err := net.ListenPacket("udp", s.ip+":443")
	testbed.Check(t, err)
	defer conn.Close()
	u.fail(u.sandbox("--allow-host "+s.name+" --allow-host "+s.ip, "$PEER udp "+s.ip+":443; $PEER udp "+s.name+":443"), "network is unreachable")
	conn.WriteTo([]byte("proof"), conn.LocalAddr())
	conn.SetDeadline(time.Now().Add(testbed.Patience()))
	first := make([]byte, 16)
	if n, _, err := conn.ReadFrom(first); string(first[:n]) != "proof" {
		t.Errorf("the server got %q, %v", first[:n], err)
	}
}

func TestLocalhostIsOneService(t *testing.T) {
	for name, root := range map[string]bool{"user": false, "root": true} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.root = root
			four, six := localService(t, "127.0.0.1", greet), localService(t, "::1", greet)
			other := localService(t, "127.0.0.1", func(*net.TCPConn) { t.Error("another service was reached") })
			u.fail(u.sandbox("--allow-host localhost:"+four+" --allow-host localhost:"+six, fmt.Sprintf(
				"for to in localhost:%[1]s [::1]:%[1]s 127.0.0.1:%[2]s localhost:%[3]s localhost:%[4]s; do $PEER send $to; done", four, six, freePort(), other)),
				"hello\nhello\nhello\ndial", "refused")
			// A port at which the machine has nothing is taken for the workload's own.
			u.expectDenied("localhost:" + other + " => --allow-host localhost:" + other)
		})
	}
}

func TestNamesCompareAsInDNS(t *testing.T) {
	u := newUser(t)
	s := newSite(t).web(nil)
	s.alias("xn--bcher-kva." + s.name)
	s.alias("a.b.git." + s.name)
	u.write("policy.toml", fmt.Sprintf(`allow-host = ["%s.", "Bücher.%s", "*.git.%[2]s"]`, strings.ToUpper(s.name), s.name))
	u.expect(u.sandbox("--policy policy.toml", strings.ReplaceAll("for host in @ xn--bcher-kva.@ A.b.GIT.@.; do $PEER get http://$host/; done", "@", s.name)), "hello\nhello\nhello")
}

func TestSuccessIsQuietAndFailuresAreExplained(t *testing.T) {
	u := newUser(t)
	down, unknown := newSite(t), unlistedSite(t)
	flags := "--allow-host " + down.name + " --allow-host " + unknown.name
	if o := u.finish(u.sandbox(flags, "$PEER get http://example.org; true")); o.stderr != "" {
		t.Errorf("got %+v", o)
	}
	u.expectDenied("example.org => --allow-host example.org")
	u.fail(u.sandbox(flags, "$PEER get http://"+down.name), "contain: a connection to "+down.name+":80 failed: connect: connection refused")
	u.fail(u.sandbox(flags, "$PEER get http://"+unknown.name), "failed: it cannot be looked up: no such host")
	u.start("late", flags, "--", peer(t), "get", "http://example.org")
	u.fail(u.contain("wait late"), "contain: late: the sandbox refused to connect to example.org")
	u.fail(u.sandbox(flags+" --explain", "$PEER get http://"+down.name+"; $PEER get http://example.org"), "allow it with --allow-host example.org", "connection refused\n")
	u.expectDenied("example.org => --allow-host example.org")
}

func TestBadSettingsRunNothing(t *testing.T) {
	u := newUser(t)
	taken := localService(t, "::1", greet)
	for flags, want := range map[string]string{
		"--allow-host https://example.com/path":      "write example.com",
		"--allow-host *":                             "--network host",
		"--allow-host example.com --network host":    "leave out --network host",
		"--publish 0":                                "from 1 to 65535",
		"--publish 8080:80":                          "from 1024 up",
		"--publish 80:8080":                          "needs privilege",
		"--publish " + taken:                         "cannot publish port " + taken + ": address already in use",
		"--publish 3000:4000 --publish 3000:5000":    "already leads to port 4000",
		"--publish 3000 --allow-host localhost:3000": "already leads to the machine's",
	} {
		if o := u.fail(u.sandbox(flags, "touch ran"), want); o.status != 125 {
			t.Errorf("%s: got %+v", flags, o)
		}
	}
	u.fail(u.contain("run --allow-host example.com -- touch ran"), "no effect without --sandbox")
	u.fail(u.contain("start --name web --sandbox --ready-http http://example.com/ -- touch ran"), "its own loopback")
	without := []string{testbed.Binary(t, "integration/sandbox/attempt"), "without", "namespaces"}
	for _, flags := range []string{"--allow-host example.com", "--publish " + freePort()} {
		u.fail(u.command(append(without, u.sandbox(flags+" --waive metadata,network", "touch ran").Args...)...), "need a network namespace", "contain doctor")
	}
	u.env = append(u.env, "HTTPS_PROXY=socks5://me:secret@proxy.example.com")
	if o := u.fail(u.sandbox("--allow-host example.com", "touch ran"), "only an http:// one"); strings.Contains(o.stderr, "secret") {
		t.Errorf("got %+v", o)
	}
	if _, err := os.Stat(u.dir + "/ran"); !errors.Is(err, os.ErrNotExist) {
		t.Error("a command ran")
	}
	u.succeed(u.sandbox("--allow-host localhost:"+taken, "true")) // which needs no proxy
}
