package network_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// upload is more than a server's kernel takes unread, and less than all the buffers on the way hold.
const upload = 2 << 20

// readSlowly takes over 3 s for an upload. It returns how much came before an orderly end, or -1.
func readSlowly(conn net.Conn, progress func(total int)) (total int) {
	for buffer := make([]byte, 32<<10); ; time.Sleep(50 * time.Millisecond) {
		n, err := conn.Read(buffer)
		if total += n; errors.Is(err, io.EOF) {
			return total
		} else if err != nil {
			return -1
		}
		progress(total)
	}
}

// eachWay runs test with a function that gives a script's command: a run of its own, or one in a job.
func eachWay(t *testing.T, test func(t *testing.T, u *user, command func(allowed, flags, script string) *exec.Cmd)) {
	t.Parallel()
	t.Run("run", func(t *testing.T) {
		u := newUser(t)
		test(t, u, func(allowed, flags, script string) *exec.Cmd {
			return u.sandbox("--allow-host "+allowed+" "+flags, script)
		})
	})
	t.Run("exec", func(t *testing.T) {
		u := newUser(t)
		test(t, u, func(allowed, flags, script string) *exec.Cmd {
			u.start("job", "--empty --allow-host "+allowed)
			return u.contain("exec --report report.json "+flags+" job -- sh -c", script)
		})
	})
}

// The server also talks, which would make the kernel of a closed socket drop the rest.
func TestUploadToASlowReaderArrivesWhole(t *testing.T) {
	eachWay(t, func(t *testing.T, u *user, command func(allowed, flags, script string) *exec.Cmd) {
		got := make(chan int, 1)
		to := newSite(t).tcp(7000, func(conn *net.TCPConn) {
			got <- readSlowly(conn, func(total int) {
				if total > upload/2 {
					fmt.Fprintln(conn, total)
				}
			})
		}).name + ":7000"
		u.succeed(command(to, "", fmt.Sprint("$PEER drop ", to, " ", upload)))
		u.finish(u.contain("stop job"))
		if n := testbed.Receive(t, "the upload", got); n != upload {
			t.Errorf("%d bytes arrived", n)
		}
	})
}

func TestStartedWorkloadDeliversItsLastBytes(t *testing.T) {
	u := newUser(t)
	port := freePort()
	u.start("web", "--publish "+port+":5173 --ready-port 5173", "--", peer(t), "pour", ":5173", strconv.Itoa(upload))
	conn, err := net.Dial("tcp", "127.0.0.1:"+port)
	testbed.Check(t, err)
	defer conn.Close()
	gateway := u.gateway(testbed.Observe(t))
	fmt.Fprint(conn, "go")
	if n := readSlowly(conn, func(total int) {
		if total < upload/2 && gateway.Exited() {
			t.Fatalf("the gateway has gone after %d bytes", total)
		}
	}); n != upload {
		t.Errorf("%d bytes arrived", n)
	}
	u.succeed(u.contain("wait web"))
}

func TestUploadThatIsLostFailsTheRun(t *testing.T) {
	eachWay(t, func(t *testing.T, u *user, command func(allowed, flags, script string) *exec.Cmd) {
		to := newSite(t).tcp(7000, func(*net.TCPConn) { awaitFile(t, u.dir+"/sent") }).name + ":7000"
		cmd := command(to, "", fmt.Sprint("$PEER drop ", to, " ", upload, " && touch sent"))
		if o := u.fail(cmd, "could not deliver all that it sent to "+to+": it broke the connection"); o.status != 125 {
			t.Errorf("got %+v", o)
		}
	})
}

func awaitFile(t *testing.T, path string) {
	for syscall.Access(path, 0) != nil && t.Context().Err() == nil {
		time.Sleep(time.Millisecond)
	}
}

// The gateway is stopped meanwhile, or its reset might come before the write.
func TestBytesForAServerThatIsDownFailTheRun(t *testing.T) {
	u := newUser(t)
	to := newSite(t).ip + ":7000"
	cmd := u.sandbox("--allow-host "+to, "read line; $PEER drop "+to+" 10 && touch sent")
	stdin, _ := cmd.StdinPipe()
	testbed.Start(t, cmd)
	gateway := u.gateway(testbed.Observe(t))
	gateway.Suspend(t)
	stdin.Close()
	testbed.Await(t, "the write", func() bool { return syscall.Access(u.dir+"/sent", 0) == nil })
	gateway.Signal(syscall.SIGCONT)
	testbed.Within(t, "the ending", cmd.Wait)
	if r := u.report(); r.Error == nil || !strings.HasSuffix(*r.Error, to+": connect: connection refused") || cmd.ProcessState.ExitCode() != 125 {
		t.Errorf("got %v and %+v", cmd.ProcessState, r)
	}
}

// The gateway is stopped meanwhile, so the server closes in order, with nothing unread.
func TestServerThatClosesAfterTheWorkloadHasToldItNothing(t *testing.T) {
	t.Parallel()
	for size, status := range map[int]int{10: 0, 10 << 10: 125} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			u := newUser(t)
			connected, closed := make(chan error, 1), make(chan error, 1)
			to := newSite(t).tcp(7000, func(conn *net.TCPConn) {
				connected <- nil
				awaitFile(t, u.dir+"/sent")
				closed <- conn.Close()
			}).name
			script := fmt.Sprintf("exec 3<>/dev/tcp/%s/7000; read; head -c %d /dev/zero >&3; exec 3>&-; touch sent", to, size)
			cmd := u.sandbox("--allow-host "+to+":7000", "exec bash -c '"+script+"'")
			stdin, _ := cmd.StdinPipe()
			testbed.Start(t, cmd)
			testbed.Check(t, testbed.Receive(t, "the connection", connected))
			gateway := u.gateway(testbed.Observe(t))
			gateway.Suspend(t)
			stdin.Close()
			testbed.Check(t, testbed.Receive(t, "the close", closed))
			gateway.Signal(syscall.SIGCONT)
			testbed.Within(t, "the ending", cmd.Wait)
			if cmd.ProcessState.ExitCode() != status {
				t.Errorf("got %v and %+v", cmd.ProcessState, u.report())
			}
		})
	}
}

// A client that has been told of a failure may deal with it.
func TestUploadThatIsTurnedDownIsNoLoss(t *testing.T) {
	u := newUser(t)
	need(t, "curl")
	s := newSite(t).tcp(80, func(conn *net.TCPConn) {
		io.CopyN(io.Discard, conn, 100<<10)
		fmt.Fprint(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
		awaitFile(t, u.dir+"/told")
	})
	u.expect(u.sandbox("--allow-host "+s.name+" --allow-host "+s.name+":7000",
		fmt.Sprintf("head -c %d /dev/zero >big; curl -s -H Expect: -T big http://%s/; touch told; echo hi | $PEER send %[2]s:7000 >&2; true", upload, s.name)), "no")
}

// A client on a busy machine writes on before it reads the refusal. But an answer to a short request excuses nothing.
func TestOnlyAnAnswerToAnUploadTurnsItDown(t *testing.T) {
	t.Parallel()
	for before, status := range map[int64]int{100 << 10: 0, 1 << 10: 125} {
		t.Run(strconv.FormatInt(before, 10), func(t *testing.T) {
			u := newUser(t)
			s := newSite(t).tcp(7000, func(conn *net.TCPConn) {
				io.CopyN(io.Discard, conn, before)
				fmt.Fprintln(conn, "no")
				io.CopyN(io.Discard, conn, 1) // with the rest unread, the close is a reset
				awaitFile(t, u.dir+"/told")
			})
			script := fmt.Sprintf("exec 3<>/dev/tcp/%s/7000; head -c %d /dev/zero >&3; read <&3; head -c %d /dev/zero >&3; exec 3>&-; touch told", s.name, before, upload)
			if o := u.finish(u.sandbox("--allow-host "+s.name+":7000", "exec bash -c '"+script+"'")); o.status != status {
				t.Errorf("got %+v", o)
			}
		})
	}
}

func TestTimeoutCutsAnUploadShort(t *testing.T) {
	eachWay(t, func(t *testing.T, u *user, command func(allowed, flags, script string) *exec.Cmd) {
		to := newSite(t).tcp(7000, func(*net.TCPConn) { <-t.Context().Done() }).name + ":7000"
		o := u.fail(command(to, "--timeout 2", fmt.Sprint("$PEER drop ", to, " ", upload)), "timed out", "a connection to "+to+" failed: it was still being waited for")
		if r := u.report(); o.status != 124 || r.Reason != report.Timeout {
			t.Errorf("got %+v and %+v", o, r)
		}
	})
}

func TestStopCutsAnUploadShort(t *testing.T) {
	eachWay(t, func(t *testing.T, u *user, command func(allowed, flags, script string) *exec.Cmd) {
		to := newSite(t).tcp(7000, func(*net.TCPConn) { <-t.Context().Done() }).name + ":7000"
		cmd := command(to, "", fmt.Sprint("trap '' TERM; $PEER drop ", to, " ", upload, " && touch sent"))
		testbed.Start(t, cmd)
		testbed.Await(t, "the write", func() bool { return syscall.Access(u.dir+"/sent", 0) == nil })
		cmd.Process.Signal(syscall.SIGTERM)
		testbed.Within(t, "the ending", cmd.Wait)
		if r := u.report(); r.Error == nil || !strings.Contains(*r.Error, "still being waited for") || cmd.ProcessState.Success() {
			t.Errorf("got %v and %+v", cmd.ProcessState, r)
		}
	})
}

func TestClosedConnectionsFreeTheirPlaces(t *testing.T) {
	u := newUser(t)
	to := newSite(t).tcp(7000, func(conn *net.TCPConn) {
		fmt.Fprint(conn, "hello")
		<-t.Context().Done()
	}).name + ":7000"
	u.succeed(testbed.Under(t, u.sandbox("--allow-host "+to, fmt.Sprint("$PEER knock ", to, " ", 4*bound)), fewFiles))
	u.expectDenied()
}

func TestClosedClientsOfAPublishedPortFreeTheirPlaces(t *testing.T) {
	u := newUser(t)
	port := freePort()
	t.Cleanup(func() { u.contain("stop --kill web").Run() })
	u.succeed(testbed.Under(t, u.contain("start --name web"+u.sandboxFlags()+"--publish "+port+":5173 --ready-port 5173 --", peer(t), "greet", ":5173"), fewFiles))
	u.succeed(u.command(peer(t), "knock", "127.0.0.1:"+port, strconv.Itoa(3*bound)))
}

func TestEachCommandHasItsOwnRefusals(t *testing.T) {
	u := newUser(t)
	u.succeed(u.command("sh", "-c", "mkdir work; touch $(seq 71)"))
	outside := u.dir
	u.dir += "/work"
	u.start("job", "--empty --explain --allow-host example.com")
	u.finish(u.contain("exec job -- sh -c", "for i in $(seq 70); do cat ../$i; $PEER get http://n$i.example.org; done"))
	u.fail(u.contain("exec --report report.json job -- sh -c", "cat ../71; $PEER get http://late.example.org"), "--allow-host late.example.org")
	u.expectDenied("late.example.org => --allow-host late.example.org")
	if text := testbed.Read(t, u.dir+"/report.json"); !strings.Contains(text, outside+"/71") {
		t.Errorf("the file is not listed in %s", text)
	}
}

// The workload closes with the greeting unread, so its own kernel resets the connection and drops the rest.
func TestUploadThatTheWorkloadResetsIsALoss(t *testing.T) {
	eachWay(t, func(t *testing.T, u *user, command func(allowed, flags, script string) *exec.Cmd) {
		ended := make(chan error, 1)
		to := newSite(t).tcp(7000, func(conn *net.TCPConn) {
			conn.SetReadBuffer(64 << 10)
			fmt.Fprintln(conn, "hello")
			var err error
			for ; err == nil; time.Sleep(2 * time.Millisecond) {
				_, err = io.CopyN(io.Discard, conn, 32<<10)
			}
			ended <- err
		}).name + ":7000"
		if o := u.fail(command(to, "", fmt.Sprint("$PEER drop ", to, " ", 24<<20)), to+": it closed the connection with input unread"); o.status != 125 {
			t.Errorf("got %+v", o)
		}
		if err := testbed.Receive(t, "the end of the upload", ended); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("the server saw %v", err)
		}
	})
}
