package network_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// trail returns the event log, each event as its kind and its other words.
func (u *user) trail() (events []string) {
	for line := range strings.Lines(testbed.Read(u.t, u.dir+"/events.jsonl")) {
		var e report.Event
		testbed.Check(u.t, json.Unmarshal([]byte(line), &e))
		words := append([]string{string(e.Kind), e.Name, e.Method, e.Host + e.Path}, e.Refs...)
		events = append(events, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	return events
}

func TestAllowAndRevokeInAJobThatBeganWithNoHost(t *testing.T) {
	u := newUser(t)
	s := newSite(t).web(nil)
	u.start("job", "--empty --events events.jsonl")
	get := "exec job -- " + peer(t) + " get https://" + s.name
	u.fail(u.contain(get), "--allow-host "+s.name)
	for range 2 {
		u.succeed(u.contain("allow job " + s.name))
		u.expect(u.contain("allow job"), s.name)
		u.expect(u.contain(get), "hello")
		u.succeed(u.contain("revoke job " + s.name))
		u.fail(u.contain(get), "no such host")
	}
	u.succeed(u.contain("stop job"))
	round := []string{"permission_granted " + s.name, "host_allowed " + s.name + ":443", "permission_revoked " + s.name, "host_refused " + s.name}
	got := slices.DeleteFunc(u.trail(), func(e string) bool { return e == "ready" || e == "stopping" })
	if want := slices.Concat([]string{"started", "host_refused " + s.name}, round, round, []string{"finished"}); !slices.Equal(got, want) {
		t.Errorf("the events are %q, want %q", got, want)
	}
}

func TestAllowOpensAddressesAndFurtherPorts(t *testing.T) {
	u := newUser(t)
	s := newSite(t).web(nil).tcp(7000, greet)
	local := "localhost:" + localService(t, "127.0.0.1", greet)
	u.start("job", "--empty --allow-host "+s.name)
	u.expect(u.contain("exec job -- "+peer(t)+" get http://"+s.name), "hello")
	for _, to := range []string{s.name + ":7000", s.ip + ":7000", local} {
		send := "exec job -- " + peer(t) + " send " + to
		u.fail(u.contain(send), "connection refused")
		u.succeed(u.contain("allow job " + to))
		u.expect(u.contain(send), "hello")
		u.succeed(u.contain("revoke job " + to))
		u.fail(u.contain(send), "connection refused")
	}
	u.expect(u.contain("allow job"), s.name)
}

func TestRevokeResetsOpenConnections(t *testing.T) {
	u := newUser(t)
	news := make(chan error, 2)
	s := newSite(t).tcp(7000, func(conn *net.TCPConn) {
		news <- nil
		_, err := io.Copy(io.Discard, conn)
		news <- err
	})
	u.start("box", "--allow-host "+s.name+":7000 --", peer(t), "download", s.name+":7000", "1")
	testbed.Receive(t, "the connection", news)
	u.succeed(u.contain("revoke box " + s.name))
	if err := testbed.Receive(t, "its end", news); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the server saw %v", err)
	}
	u.fail(u.contain("wait box"))
	if log := u.succeed(u.contain("logs box")); !strings.Contains(log, "connection reset") {
		t.Errorf("the workload saw %q", log)
	}
}

func TestChangeThatIsRefusedChangesNothing(t *testing.T) {
	u := newUser(t)
	u.start("job", "--empty --allow-host *.example.com --publish "+freePort()+":5173")
	u.fail(u.contain("allow job example.org https://example.net/"), "not a URL")
	u.fail(u.contain("allow job example.org localhost:5173"), "the workload's own")
	u.fail(u.contain("revoke job a.example.com"), "*.example.com allows it")
	u.fail(u.contain("revoke job *.example.com example.org"), "example.org: it is not allowed")
	u.expect(u.contain("allow job"), "*.example.com")

	u.start("open", "--empty --network host")
	t.Cleanup(func() { u.succeed(u.contain("stop --if-exists private")) })
	u.succeed(u.contain("start --name private --empty --private --timeout 2m"))
	for _, name := range []string{"open", "private"} {
		u.fail(u.contain("allow "+name+" example.com"), "no sandbox with a network of its own")
	}
}

func TestSandboxCannotChangeItsOwnHosts(t *testing.T) {
	u := newUser(t)
	state := testbed.Dir(t)
	u.env = append(u.env, "CONTAIN_STATE_DIR="+state+"/state")
	u.start("job", fmt.Sprint("--empty --waive unix-sockets --allow-host example.com --write ", state, " --read ", testbed.Contain(t)))
	for _, change := range []string{"allow job example.org", "revoke job example.com"} {
		u.fail(u.contain("exec job -- env CONTAIN_STATE_DIR="+state+"/state "+testbed.Contain(t)+" "+change), "in a sandbox")
	}
	u.expect(u.contain("allow job"), "example.com")
}
