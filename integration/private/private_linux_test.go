package private

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/integration/gauntlet"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

const private = "contain run --private --timeout 1m -- "

func TestTemporaryFilesAreItsOwn(t *testing.T) {
	bothUsers(t, func(t *testing.T, u *user) {
		name := "private-" + rand.Text()
		for _, dir := range []string{"/tmp/", "/var/tmp/", "/dev/shm/"} {
			testbed.Check(t, os.WriteFile(dir+name, []byte("machine"), 0o644))
			t.Cleanup(func() { os.Remove(dir + name) })
			u.expect(private+"sh -ec 'test ! -e "+dir+name+"; echo own >"+dir+name+"; cat "+dir+name+"'; cat "+dir+name, "own\nmachine")
			u.expect("contain run --private --share "+dir+name+" cat "+dir+name, "machine")
		}
		u.start("job", "--empty")
		u.expect("contain exec job -- touch /tmp/"+name+"; contain exec job -- ls /tmp/"+name, "/tmp/"+name)
		stored, _ := filepath.Glob("/var/tmp/contain-*/tmp/" + name)
		if len(stored) != 1 {
			t.Fatalf("the job's /tmp is not in the machine's /var/tmp: %q", stored)
		}
		u.expect("contain stop job; test ! -e "+filepath.Dir(filepath.Dir(stored[0])), "")

		u.expect("mkdir sub; cd sub; "+private+"sh -ec 'echo kept >$PWD/../file'; cat ../file", "kept")
		u.expect("TMPDIR=/tmp/"+name+".d/x "+private+"sh -ec 'mktemp >/dev/null'; test ! -e /tmp/"+name+".d", "")
		u.fail("contain run --private --share /tmp true", 125, "cannot be both shared and private")
	})
}

func TestIPCIsItsOwn(t *testing.T) {
	testbed.NeedPrograms(t, "ipcmk")
	bothUsers(t, func(_ *testing.T, u *user) {
		u.expect(private+"sh -ec 'ipcmk -M 4096 >/dev/null; wc -l </proc/sysvipc/shm'; wc -l </proc/sysvipc/shm", "2\n1")
	})
}

func TestAllElseIsAsOutside(t *testing.T) {
	bothUsers(t, func(_ *testing.T, u *user) {
		const probe = `sh -c 'id -u; pwd; umask; ulimit -n; env | sort; grep -E "^(Cap(Eff|Amb|Inh)|NoNewPrivs|SigIgn)" /proc/self/status; cat <&7; cat <&9'`
		u.expect("echo seven >7; trap '' HUP; contain run -- "+probe+" >a 7<7 9<7; "+private+probe+" >b 7<7 9<7; diff a b; tail -1 b", "seven")
		u.fail(private+"./missing", 127, "missing")
		u.fail("touch plain; "+private+"./plain", 126, "ermission denied")
		u.expect("contain run --private --pty -- sh -c 'test -t 0 && echo terminal >/dev/tty'", "terminal")
		u.expect("contain run --private --pid-namespace -- cat /proc/1/comm", "contain-init")
		u.expect(private+private+"echo nested", "nested")
	})
}

func TestUsersWorkUnderRoot(t *testing.T) {
	t.Parallel()
	u := newUser(t, true)
	u.expect("cp /usr/bin/id .; chmod u+s id; contain run --private --user 65534 -- sh -ec 'id -u; touch /tmp/x; ./id -u'", "65534\n0")
	u.start("job", "--empty")
	u.expect("contain exec --user 65534 job -- id -u; contain exec job -- id -u", "65534\n0")
}

// A firewall can judge a connection by its owner.
func TestConnectionsAreThoseOfItsUser(t *testing.T) {
	t.Parallel()
	far := serve(t, far4, func(conn net.Conn) {
		const local, owner = 1, 7
		table, _ := os.ReadFile("/proc/net/tcp")
		port := fmt.Sprintf(":%04X", netip.MustParseAddrPort(conn.RemoteAddr().String()).Port())
		for line := range strings.Lines(string(table)) {
			if fields := strings.Fields(line); strings.HasSuffix(fields[local], port) && fields[3] == "01" {
				fmt.Fprintf(conn, "%5s", fields[owner])
			}
		}
		_, _ = io.Copy(io.Discard, conn)
	})
	newUser(t, true).expect("contain run --private --user 65534 -- peer tcp "+far+" whose", "65534")
}

func TestTwoJobsListenOnOnePort(t *testing.T) {
	bothUsers(t, func(t *testing.T, u *user) {
		port := testbed.FreePort(t, "127.0.0.1")
		u.start("one", "--ready-port 5432 --publish "+port+":5432 -- peer serve :5432 one")
		u.start("two", "--ready-http http://localhost:5432/ --ready-cmd 'peer connect 127.0.0.1:5432' -- peer serve :5432 two")
		u.expect("contain exec one -- peer get localhost:5432; contain exec two -- peer get localhost:5432", "onetwo")
		u.expect("peer get 127.0.0.1:"+port+"; contain restart one; peer get [::1]:"+port, "oneone")
		u.fail("peer get 127.0.0.1:5432", 1, "connection refused")
		u.fail("contain run --private --publish "+port+" true", 125, "cannot publish port "+port)
		u.expect("contain ps | grep -c '"+port+"->5432'", "1")
	})
}

func TestBeforeStopLooksInside(t *testing.T) {
	bothUsers(t, func(_ *testing.T, u *user) {
		u.start("web", "--ready-port 5432 -- sh -c 'echo file >/tmp/own; exec peer serve :5432 port'")
		u.fail("contain exec --timeout 10ms --before-stop 'peer get localhost:5432; cat /tmp/own' web -- sleep 100", 124, "portfile")
		u.fail("contain run --private --timeout 10ms --before-stop 'cmp /proc/self/mounts /proc/${CONTAIN_PIDS%% *}/mounts && echo same' sleep 100", 124, "same")
	})
}

func TestServicesInAPrivateJob(t *testing.T) {
	u := newUser(t, true)
	t.Setenv("PATH", strings.TrimPrefix(u.env[0], "PATH="))
	_, port, _ := net.SplitHostPort(serve(t, "127.0.0.1", echo))
	taken, _ := strconv.Atoi(port)
	job := &contain.Cmd{Name: "stack", Empty: true, Dir: u.dir, Private: &contain.Private{Publish: []contain.PublishedPort{{Outside: taken, Inside: 80}}, AnyPort: true}}
	testbed.Check(t, job.Start())
	defer func() { _, _ = job.Process.Kill(), job.Wait() }()
	service := contain.Command("sh", "-c", `touch "$OWN/x" && peer notify "$NOTIFY_SOCKET" READY=1 && exec peer serve :80 web`)
	service.Job, service.TempDirEnv, service.Ready = "stack", []string{"OWN"}, &contain.Readiness{HTTP: "http://localhost/", Ports: []int{80}, Notify: true}
	testbed.Check(t, service.Start())
	defer func() { _, _ = service.Process.Kill(), service.Wait() }()
	found, err := named.Inspect(testbed.Context(t), "stack")
	testbed.Check(t, err)
	if len(found.Published) != 1 || found.Published[0].Outside == taken {
		t.Fatalf("with port %d in use, it published %v", taken, found.Published)
	}
	u.expect(fmt.Sprint("peer get 127.0.0.1:", found.Published[0].Outside), "web")
}

// A program under "go run" or "go test" lies in /tmp, and no variable leads there.
func TestServiceSeesItsLeaderAndWhatItWatches(t *testing.T) {
	t.Parallel()
	u, watched := newUser(t, true), testbed.Dir(t)
	t.Cleanup(func() { _ = u.command("contain stop --kill web").Run() })
	u.expect(`PATH=/usr/bin:/bin "$(command -v contain)" start --name web --private --timeout 2m --watch `+watched+
		` --ready-log seen -- sh -c 'test -d `+watched+` && echo seen; exec sleep 100'`, "")
}

func TestServiceManagerIsReached(t *testing.T) {
	bothUsers(t, func(t *testing.T, u *user) {
		address := "@" + rand.Text()
		manager, err := net.ListenPacket("unixgram", address)
		testbed.Check(t, err)
		defer manager.Close()
		u.expect("NOTIFY_SOCKET="+address+" "+private+`sh -c 'peer notify $NOTIFY_SOCKET READY=1'`, "")
		testbed.Check(t, testbed.Within(t, "READY=1", func() error {
			for buffer := make([]byte, 256); ; {
				if n, _, err := manager.ReadFrom(buffer); err != nil || strings.Contains(string(buffer[:n]), "READY=1") {
					return err
				}
			}
		}))
	})
}

func TestWayOutIsAsOutside(t *testing.T) {
	bothUsers(t, func(t *testing.T, u *user) {
		for _, host := range []string{far4, far6} {
			u.expect(private+"peer tcp "+serve(t, host, echo)+" hello", "hello")
			long := strings.Repeat("x", 9001)
			u.expect(private+"peer udp "+serveUDP(t, net.JoinHostPort(host, "0"), slices.Clone)+" "+long, long)
			u.fail(private+"peer connect "+net.JoinHostPort(host, "9"), 1, "connect: connection refused")
			u.fail(private+"peer udp "+net.JoinHostPort(host, "9")+" x", 1, "connection refused")
		}
		u.fail(private+"peer connect 192.0.2.2:80", 1, "network is unreachable")
		u.fail(private+"peer connect [2001:db8::2]:80", 1, "network is unreachable")

		// A server of its own on every address takes nothing that is for the outside.
		far := serve(t, far4, echo)
		_, port, _ := net.SplitHostPort(far)
		u.start("web", "--ready-port "+port+" -- peer serve :"+port+" own")
		u.expect("contain exec web -- peer tcp "+far+" far", "far")
	})
}

func TestOnlyResolverAndProxyAreReachedOnTheLoopback(t *testing.T) {
	t.Parallel()
	u := newUser(t, false)
	serveUDP(t, resolver+":53", func(query []byte) []byte {
		const header = 12
		question := query[header : header+slices.Index(query[header:], 0)+5]
		return slices.Concat(query[:2], []byte{0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0}, question, []byte{0xc0, header, 0, 1, 0, 1, 0, 0, 0, 9, 0, 4, 192, 0, 2, 1})
	})
	u.expect(private+"peer resolve far.test.", "["+far4+"]")
	local := serve(t, "127.0.0.1", echo)
	u.fail(private+"peer connect "+local, 1, "connection refused")
	u.expect("https_proxy=http://"+local+" "+private+"peer tcp "+local+" proxy", "proxy")
}

func TestLastBytesArrive(t *testing.T) {
	t.Parallel()
	u, received := newUser(t, false), make(chan int64, 1)
	u.expect(private+"peer send "+serve(t, far4, func(conn net.Conn) {
		n, _ := io.Copy(io.Discard, conn)
		received <- n
	})+" 64", "")
	if n := testbed.Receive(t, "the bytes", received); n != 64<<20 {
		t.Errorf("%d bytes arrived of 64 MiB", n)
	}
}

func TestLastDatagramArrives(t *testing.T) {
	t.Parallel()
	u, received := newUser(t, false), make(chan string, 1)
	far := serveUDP(t, far4+":0", func(data []byte) []byte {
		received <- string(data)
		return nil
	})
	u.expect(private+"bash -c 'printf last >/dev/udp/"+strings.Replace(far, ":", "/", 1)+"'", "")
	if got := testbed.Receive(t, "the datagram", received); got != "last" {
		t.Errorf("got %q", got)
	}
}

func TestManyConnectionsLeaveNothing(t *testing.T) {
	u := newUser(t, false)
	var open, all atomic.Int64
	far := serve(t, far4, func(conn net.Conn) {
		all.Add(1)
		open.Add(1)
		defer open.Add(-1)
		echo(conn)
	})
	u.start("job", "--empty")
	gateway := u.helper("job", "contain-gateway")
	u.expect("contain exec job -- peer many "+far+" 2000", "2000")
	testbed.Await(t, "the connections to close", func() bool {
		files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", gateway.PID))
		return open.Load() == 0 && err == nil && len(files) < 40
	})
	if all.Load() != 2000 {
		t.Errorf("the server got %d connections", all.Load())
	}
	holder := u.helper("job", "contain-private")
	u.expect("contain stop job", "")
	if !gateway.Gone() || !holder.Gone() {
		t.Error("a companion outlived its job")
	}
}

// helper finds a job's companion, as a sibling of a command's guest.
func (u *user) helper(job, role string) *testbed.Process {
	u.t.Helper()
	output, _ := u.run("contain exec " + job + " -- sh -c 'cut -d\" \" -f4 /proc/$PPID/stat'")
	supervisor, err := strconv.Atoi(output)
	testbed.Check(u.t, err)
	for _, pid := range procfs.Children(supervisor) {
		if procfs.Look(pid, 0).Name == role {
			return testbed.Observe(u.t).Watch(role, pid)
		}
	}
	u.t.Fatalf("%s has no %s", job, role)
	return nil
}

func TestLosingACompanionEndsTheJob(t *testing.T) {
	bothUsers(t, func(_ *testing.T, u *user) {
		for _, role := range []string{"contain-private", "contain-gateway"} {
			u.start(role, "--empty")
			u.helper(role, role).Kill()
			u.fail("contain wait "+role, 125, "")
		}
	})
}

func TestRefusalNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	testbed.NeedPrograms(t, "unshare")
	u := newUser(t, true)
	// The limit is that of a user namespace made for it.
	u.fail("unshare -Ur sh -ec 'echo 0 >/proc/sys/user/max_net_namespaces; "+private+"touch ran'", 125, "a limit in /proc/sys/user")
	u.fail(testbed.Fixture(t)+" . refuse netfilter "+testbed.Contain(t)+" run --private touch ran", 125, "no usable nf_tables")
	if _, err := os.Stat(u.dir + "/ran"); !errors.Is(err, os.ErrNotExist) {
		t.Error("a command ran after a refusal")
	}
	u.fail("contain run --private --sandbox true", 125, "leave out --private")
	u.fail("contain run --share . true", 125, "no effect without --private")
}

func TestGauntletAsRoot(t *testing.T) {
	needWorld(t)
	gauntlet.Run(t, gauntlet.Config{Flags: []string{"--private", "--cgroup-parent", string(testbed.Cgroup(t))}, Backend: report.Cgroup})
}

func TestGauntletAsOrdinaryUser(t *testing.T) {
	needWorld(t)
	gauntlet.Run(t, gauntlet.Config{Flags: []string{"--private", "--backend", "subreaper"}, Backend: report.Subreaper, Unprivileged: true})
}

func TestGauntletInJob(t *testing.T) {
	needWorld(t)
	gauntlet.RunInJob(t, gauntlet.Config{Flags: []string{"--private", "--share", testbed.Fixture(t), "--backend", "subreaper"}, Backend: report.Subreaper, Unprivileged: true})
}

func BenchmarkPrivateStart(b *testing.B) {
	u := newUser(b, false)
	script := func(name, text string) testbed.Contender {
		return testbed.Timed(b, name, func() error { return u.command(text).Run() })
	}
	testbed.Compare(b, 30, script("private", "exec "+private+"true"), script("plain", "exec contain run true"))
}

func BenchmarkPrivateWayOut(b *testing.B) {
	u, done := newUser(b, false), make(chan struct{})
	send := "peer send " + serve(b, far4, func(conn net.Conn) {
		for buffer := make([]byte, 1<<20); ; {
			if _, err := conn.Read(buffer); err != nil {
				done <- struct{}{}
				return
			}
		}
	}) + " 1024"
	script := func(name, text string) testbed.Contender {
		return testbed.Timed(b, name, func() error {
			defer testbed.Receive(b, "the last byte", done)
			return u.command(text).Run()
		})
	}
	testbed.Compare(b, 5, script("private", private+send), script("direct", send))
}
