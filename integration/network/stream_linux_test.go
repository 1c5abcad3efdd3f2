package network_test

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// The server answers only when the client has closed its half. Port 443 is read for TLS first.
func TestClientClosesItsHalf(t *testing.T) {
	for _, port := range []int{443, 7000} {
		t.Run(strconv.Itoa(port), func(t *testing.T) {
			u := newUser(t)
			s := newSite(t).tcp(port, func(conn *net.TCPConn) {
				all, _ := io.ReadAll(conn)
				conn.Write(all)
			})
			noise := make([]byte, 3<<20)
			rand.Read(noise)
			text, to := "SSH-2.0-test\r\n"+string(noise)+"end", s.name+":"+strconv.Itoa(port)
			cmd := u.sandbox("--allow-host "+to, "$PEER send "+to)
			cmd.Stdin = strings.NewReader(text)
			u.expect(cmd, text)
			want := []report.Traffic{{Host: s.name, Port: port, Connections: 1, Sent: uint64(len(text)), Received: uint64(len(text))}}
			if got := u.report().Sandbox.Hosts; !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func TestServerClosesItsHalf(t *testing.T) {
	u := newUser(t)
	got := make(chan string, 1)
	s := newSite(t).tcp(7000, func(conn *net.TCPConn) {
		fmt.Fprint(conn, "echo")
		conn.CloseWrite()
		all, _ := io.ReadAll(conn)
		got <- string(all)
	})
	u.succeed(u.sandbox("--allow-host "+s.name+":7000", `bash -c 'exec 3<>/dev/tcp/`+s.name+`/7000; all=$(cat <&3); printf %s $all >&3'`))
	if all := testbed.Receive(t, "the client's answer", got); all != "echo" {
		t.Errorf("got %q", all)
	}
}

// The gateway is stopped until the workload has written and gone, and it has been told to finish.
// It might serve one connection by luck before it exits, so there are many.
func TestLastBytesLeaveAfterTheWorkload(t *testing.T) {
	u := newUser(t)
	const connections, size = 20, 16 << 10
	got := make(chan int64, connections)
	s := newSite(t).tcp(7000, func(conn *net.TCPConn) {
		n, _ := io.Copy(io.Discard, conn)
		got <- n
	})
	cmd := u.sandbox("--allow-host "+s.ip+":7000", fmt.Sprintf("read line; for i in $(seq %d); do $PEER drop %s:7000 %d; done", connections, s.ip, size))
	stdin, _ := cmd.StdinPipe()
	testbed.Start(t, cmd)
	o := testbed.Observe(t)
	gateway := u.gateway(o)
	stat, err := procfs.ReadStat(gateway.PID)
	testbed.Check(t, err)
	supervisor := o.Watch("supervisor", stat.Parent)
	gateway.Suspend(t)
	stdin.Close()
	testbed.Await(t, "the workload to go", func() bool { return len(procfs.Children(stat.Parent)) == 1 && supervisor.Asleep() })
	gateway.Signal(syscall.SIGCONT)
	testbed.Check(t, testbed.Within(t, "the ending", cmd.Wait))
	for range connections {
		if n := testbed.Receive(t, "the bytes", got); n != size {
			t.Errorf("got %d bytes", n)
		}
	}
}

func TestServerThatNeverReadsCannotHoldUpTheEnding(t *testing.T) {
	u := newUser(t)
	o := testbed.Observe(t)
	s := newSite(t).tcp(7000, func(*net.TCPConn) { <-t.Context().Done() })
	cmd := u.sandbox("--allow-host "+s.name+":7000", "$PEER send "+s.name+":7000 </dev/zero")
	testbed.Start(t, cmd)
	gateway := u.gateway(o)
	testbed.Await(t, "the gateway to be stuck", func() bool { return len(s.log.with("")) > 0 && gateway.Asleep() })
	cmd.Process.Signal(syscall.SIGTERM)
	testbed.Within(t, "the ending", cmd.Wait)
	o.AssertGone()
	if r := u.report(); r.Error != nil {
		t.Errorf("the ending failed: %s", *r.Error)
	}
}

// The bounds are a quarter of the limit on open files, less a reserve.
const fewFiles, bound = "ulimit -n 264", 50

func TestConnectionsAreBounded(t *testing.T) {
	u := newUser(t)
	o := testbed.Observe(t)
	s := newSite(t).tcp(7000, greet)
	cmd := testbed.Under(t, u.sandbox("--allow-host "+s.name+":7000", "$PEER hold "+s.name+":7000"), fewFiles)
	cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	testbed.Start(t, cmd)
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	if !strings.HasPrefix(line, strconv.Itoa(bound)+" ") || !strings.Contains(line, "reset") {
		t.Errorf("the workload said %q", line)
	}
	u.gateway(o)
	cmd.Process.Signal(syscall.SIGTERM)
	testbed.Within(t, "the ending", cmd.Wait)
	o.AssertGone()
	u.expectDenied(s.name + ":7000")
	if r := u.report(); r.Error != nil || r.Sandbox.Hosts[0].Connections != bound || r.Sandbox.Hosts[0].Failures != 1 {
		t.Errorf("got %+v, %+v", r, r.Sandbox)
	}
}

func TestNamesAreBounded(t *testing.T) {
	u := newUser(t)
	u.fail(testbed.Under(t, u.sandbox("--allow-host *.many.example.com:443", "$PEER names .many.example.com"), fewFiles),
		strconv.Itoa(bound)+" lookup", "too many names")
	if asked := queries.with("many.example.com"); len(asked) > 0 {
		t.Errorf("with no connection, DNS was asked for %q", asked)
	}
}

func TestHeadsAreBounded(t *testing.T) {
	u := newUser(t)
	s := newSite(t).web(nil)
	for size, want := range map[int]string{120 << 10: "HTTP/1.1 200", 130 << 10: "HTTP/1.1 403"} {
		cmd := u.sandbox("--allow-host "+s.name, "$PEER send "+s.name+":80")
		cmd.Stdin = strings.NewReader("GET / HTTP/1.1\r\nHost: " + s.name + "\r\nCookie: " + strings.Repeat("x", size) + "\r\n\r\n")
		if got := u.succeed(cmd); !strings.HasPrefix(got, want) {
			t.Errorf("a head of %d bytes got %q", size, got)
		}
	}
}

func TestBehindAProxy(t *testing.T) {
	u := newUser(t)
	far, barred, near := unlistedSite(t).web(nil), unlistedSite(t), newSite(t).web(nil)
	proxy := newSite(t)
	proxy.tcp(3128, func(conn *net.TCPConn) {
		r, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil {
			return
		}
		proxy.log.add(r.Method + " " + r.RequestURI)
		r.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
		host, port, _ := net.SplitHostPort(r.RequestURI)
		if name, password, _ := r.BasicAuth(); name != "me" || password != "s3cret!" || host != far.name {
			fmt.Fprint(conn, "HTTP/1.1 403 No\r\n\r\nsorry me:s3cret")
			return
		}
		server, _ := net.Dial("tcp", far.ip+":"+port)
		defer server.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nVia: test\r\n\r\n")
		go io.Copy(conn, server)
		io.Copy(server, conn)
	})
	plain, address := u.env, "http://me:s3cret%21@"+proxy.name+":3128"
	u.env = append(u.env, "HTTPS_PROXY="+address, "http_proxy="+address, "COPY="+address, "NO_PROXY="+near.name)
	flags := "--env HTTPS_PROXY --env http_proxy --env COPY --allow-host " + far.name + " --allow-host " + barred.name + " --allow-host " + near.name
	o := u.fail(u.sandbox(flags, fmt.Sprintf("env; cat /proc/*/environ; for url in https://%s http://%[1]s http://%s http://example.org http://%s; do $PEER get $url; done",
		far.name, near.name, barred.name)), "hello\nhello\nhello\n", "the proxy refused it with status 403")
	if strings.Contains(o.stdout+o.stderr+testbed.Read(t, u.dir+"/report.json"), "s3cret") {
		t.Errorf("the password came in: %+v", o)
	}
	if got, want := proxy.log.with("CONNECT"), []string{"CONNECT " + far.name + ":443", "CONNECT " + far.name + ":80", "CONNECT " + barred.name + ":80"}; !reflect.DeepEqual(got, want) {
		t.Errorf("the proxy saw %q, want %q", got, want)
	}

	// Nor does a later command get it, or a restart from a shell that knows no proxy.
	u.start("job", flags, "--", "sleep", "1000")
	inside := u.succeed(u.contain("exec --env A=b job -- env"))
	u.env = plain
	u.succeed(u.contain("restart job"))
	if inside += u.succeed(u.contain("exec job -- env")); strings.Contains(inside, "s3cret") {
		t.Errorf("the password came in: %s", inside)
	}
}
