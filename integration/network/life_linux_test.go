package network_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

func expectClosed(t *testing.T, port string) {
	t.Helper()
	if conn, err := net.Dial("tcp", "localhost:"+port); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("port %s is still taken: %v, %v", port, conn, err)
	}
}

func TestPublish(t *testing.T) {
	for _, address := range []string{"127.0.0.1", "[::1]", "0.0.0.0"} {
		t.Run(address, func(t *testing.T) {
			u := newUser(t)
			o, port := testbed.Observe(t), freePort()
			u.start("web", "--publish "+port+":5173 --ready-port 5173 --ready-http http://localhost:"+port, "--", peer(t), "serve", address+":5173")
			u.gateway(o)
			u.expect(u.command(peer(t), "get", "http://127.0.0.1:"+port), "inside")
			u.expect(u.command(peer(t), "chat", "ws://[::1]:"+port+"/echo"), "over a socket")
			u.fail(u.command(peer(t), "get", "http://127.0.0.2:"+port), "refused") // as at any other address of the machine
			if table := u.succeed(u.contain("ps")); !strings.Contains(table, " "+port+"->5173 ") {
				t.Errorf("ps shows %s", table)
			}
			var list struct{ Workloads []named.Workload }
			testbed.Check(t, json.Unmarshal([]byte(u.succeed(u.contain("ps --json"))), &list))
			if got := fmt.Sprint(list.Workloads[0].Published); got != "[{"+port+" 5173}]" {
				t.Errorf("ps lists %s", got)
			}
			u.succeed(u.contain("restart web"))
			o.AssertGone()
			u.gateway(o)
			u.expect(u.command(peer(t), "get", "http://localhost:"+port), "inside")
			u.succeed(u.contain("stop web"))
			o.AssertGone()
			expectClosed(t, port)
		})
	}
}

// A browser's tab keeps calling a dev server that is starting.
func TestPublishedPortIsCalledFromTheFirstMoment(t *testing.T) {
	u := newUser(t)
	s, port := newSite(t).web(nil), freePort()
	go func() {
		for t.Context().Err() == nil {
			if conn, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil {
				conn.Read(make([]byte, 1))
				conn.Close()
			}
		}
	}()
	for range 5 {
		u.expect(u.sandbox("--publish "+port+" --allow-host "+s.name, "$PEER get http://"+s.name), "hello")
	}
}

func TestStartingTwiceBlamesTheName(t *testing.T) {
	u := newUser(t)
	flags := "--empty --publish " + freePort()
	u.start("web", flags)
	u.fail(u.contain("start --name web"+u.sandboxFlags()+flags), "a running workload has that name")
	u.fail(u.contain("start --name other"+u.sandboxFlags()+flags), "address already in use")
}

// The machine's server at the same port must not count.
func TestReadinessLooksInside(t *testing.T) {
	u := newUser(t)
	port := localService(t, "127.0.0.1", func(*net.TCPConn) { t.Error("the machine's server was asked") })
	ready := "--ready-port " + port + " --ready-http http://localhost:" + port
	u.start("web", ready, "--", peer(t), "serve", "[::1]:"+port)
	u.fail(u.contain("start --name idle --ready-timeout 0.2 --ready-http http://localhost:"+port+u.sandboxFlags()+"-- sleep 1000"), "was not ready")
}

func TestGatewayServesJobsAndKeptProcesses(t *testing.T) {
	u := newUser(t)
	o, s := testbed.Observe(t), newSite(t).web(nil)
	u.start("job", "--empty --allow-host "+s.name)
	u.gateway(o)
	for range 2 { // each command is told of its own doings
		u.fail(u.contain("exec --report report.json job -- sh -c", "$PEER get http://"+s.name+"; $PEER get http://example.org"), "hello", "to allow: --allow-host example.org")
		u.expectDenied("example.org => --allow-host example.org")
		if hosts := u.report().Sandbox.Hosts; len(hosts) != 1 || hosts[0].Connections != 1 {
			t.Errorf("got %+v", hosts)
		}
	}
	u.succeed(u.contain("stop job"))
	o.AssertGone()

	testbed.Check(t, syscall.Mkfifo(u.dir+"/go", 0o666))
	testbed.Check(t, os.Chmod(u.dir+"/go", 0o666))
	t.Cleanup(func() { u.contain("stop kept").Run() })
	u.succeed(u.sandbox("--name kept --leftovers keep --allow-host "+s.name, "(read line <go; $PEER get http://"+s.name+"/kept) >/dev/null 2>&1 &"))
	u.gateway(o)
	testbed.Check(t, os.WriteFile(u.dir+"/go", []byte("\n"), 0))
	o.AwaitGone()
	if len(s.log.with("/kept")) != 1 {
		t.Error("the kept process reached nothing")
	}
}

func TestGatewayDiesWithItsOwners(t *testing.T) {
	for _, victim := range []string{"host", "supervisor"} {
		t.Run(victim, func(t *testing.T) {
			u := newUser(t)
			o, port, closed := testbed.Observe(t), freePort(), make(chan bool, 1)
			s := newSite(t).tcp(7000, func(conn *net.TCPConn) {
				greet(conn)
				closed <- true
			})
			cmd := u.sandbox("--publish "+port+" --allow-host "+s.name+":7000", "sleep 1000 | $PEER send "+s.name+":7000")
			testbed.Start(t, cmd)
			testbed.Await(t, "the connection", func() bool { return len(s.log.with("")) > 0 })
			gateway := u.gateway(o)
			stat, err := procfs.ReadStat(gateway.PID)
			testbed.Check(t, err)
			if supervisor := testbed.Observe(t).Watch("the supervisor", stat.Parent); victim == "supervisor" {
				supervisor.Kill()
			} else {
				cmd.Process.Kill()
			}
			testbed.Within(t, "contain to end", cmd.Wait)
			testbed.Await(t, "the gateway to die", gateway.Exited)
			testbed.Receive(t, "the connection to close", closed)
			expectClosed(t, port)
		})
	}
}

func TestHelperThatDiesEndsTheWorkload(t *testing.T) {
	for role, name := range map[string]string{"contain-gateway": "network gateway", "contain-explain": "watcher of refusals"} {
		t.Run(role, func(t *testing.T) {
			u := newUser(t)
			o, port := testbed.Observe(t), freePort()
			u.start("web", "--explain --report report.json --publish "+port+":5173 --ready-port 5173", "--", peer(t), "serve", ":5173")
			u.helper(o, "contain-gateway")
			u.helper(o, role).Kill()
			want := "lost its " + name + ": it died of SIGKILL"
			if got := u.fail(u.contain("wait web"), want); got.status != 125 {
				t.Errorf("got %+v", got)
			}
			o.AssertGone()
			expectClosed(t, port)
			if r := u.report(); r.Reason != report.HelperLost || r.Signal == nil || *r.Signal != "SIGTERM" {
				t.Errorf("got %+v", r)
			}
		})
	}
}

// The workload has its three streams, and none of the sockets that its init makes.
func TestWorkloadInheritsNoSocket(t *testing.T) {
	u := newUser(t)
	u.expect(u.sandbox("--allow-host localhost:7000 --publish "+freePort(), "ls /proc/$$/fd; grep CapEff /proc/self/status; ! cat /proc/1/environ && ! echo >>/etc/hosts"),
		"0\n1\n2\nCapEff:\t0000000000000000")
}

// Under systemd-resolved the file is a link into /run, and NSS never reads it.
func TestResolverOfTheMachineIsReplaced(t *testing.T) {
	u := newUser(t)
	s := newSite(t).web(nil)
	u.root = true
	cmd := u.sandbox("--allow-host "+s.name, "getent hosts "+s.name+"; $PEER get http://"+s.name)
	const setUp = `mkdir etc; cp /etc/hosts etc; echo 'hosts: resolve [!UNAVAIL=return] files' >etc/nsswitch.conf
		ln -s ../run/absent/resolv.conf etc; mount --bind etc /etc; exec "$@"`
	if got := u.succeed(u.command(slices.Concat([]string{"unshare", "-m", "sh", "-ec", setUp, "sh"}, cmd.Args)...)); !strings.HasPrefix(got, "198.18.") || !strings.HasSuffix(got, "hello") {
		t.Errorf("got %q", got)
	}
}

// A pool's supervisor has a new gateway for each workload.
func TestFromGo(t *testing.T) {
	u := newUser(t)
	s := newSite(t).web(nil)
	var pool contain.Pool
	defer pool.Close()
	port, _ := strconv.Atoi(freePort())
	for _, allowed := range []string{s.name, "example.org"} {
		cmd := contain.CommandContext(testbed.Context(t), peer(t), "get", "http://"+s.name)
		cmd.Dir, cmd.Pool = u.dir, &pool
		cmd.Sandbox = &contain.Sandbox{AllowHosts: []string{allowed}, Publish: []contain.PublishedPort{{Inside: port}}}
		output, err := cmd.Output()
		box := cmd.Result.Sandbox
		if ok := allowed == s.name; box == nil || ok != (err == nil) || ok != (string(output) == "hello\n") || ok != (len(box.Denied) == 0) ||
			!slices.Equal(box.Published, []report.PublishedPort{{Outside: port, Inside: port}}) {
			t.Errorf("allowing %s: got %q, %v, %+v", allowed, output, err, box)
		}
	}
}

// The gateway runs as the same user, and so shares the limit.
func TestGatewayOutlastsAWorkloadThatUsesUpProcesses(t *testing.T) {
	u := newUser(t)
	need(t, "python3")
	s := newSite(t).web(nil)
	u.root = true // until the account takes over
	u.write("fill.py", `
import os, signal, sys, urllib.request
get = lambda: urllib.request.urlopen(sys.argv[1]).read()
try:
    while os.fork(): pass
    signal.pause()
except BlockingIOError:
    print(sum(get() == b"hello\n" for _ in range(20)))
`)
	cmd := u.sandbox("--quiet --allow-host "+s.name, "$PEER get http://"+s.name+" >&2; exec python3 fill.py http://"+s.name)
	u.expect(testbed.NewAccount(t).Run(cmd, "ulimit -u 80"), "20")
}
