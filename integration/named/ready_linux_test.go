package named_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func playUnix(role string) {
	if role == "notify-as-nobody" {
		if err := syscall.Setuid(testbed.Nobody); err != nil {
			panic(err)
		}
	}
	conn, err := net.Dial("unixgram", os.Getenv("NOTIFY_SOCKET"))
	if err != nil {
		panic(err)
	}
	conn.Write([]byte("STATUS=READY=1 soon"))
	conn.Write([]byte("STATUS=up\nREADY=1\n"))
	for range 5000 { // far more than the socket holds, so most come after the release
		if _, err := conn.Write([]byte("STATUS=busy")); err != nil {
			panic(err)
		}
	}
	fmt.Println("all sent")
}

func TestReadyPort(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "::1"} {
		t.Run(host, func(t *testing.T) {
			u, port := newUser(t), freePort(t, host)
			u.awaitReadiness("--ready-port "+port, "serve", net.JoinHostPort(host, port))
			if w := u.inspect("web"); len(w.Ports) != 1 || strconv.Itoa(w.Ports[0]) != port || *w.Memory == 0 || w.CPU == nil {
				t.Errorf("%+v", w)
			}
		})
	}
}

func TestStaleServerDoesNotCount(t *testing.T) {
	stale, port := listen(t, "127.0.0.1")
	go http.Serve(stale, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the stale server got a request") }))
	u := newUser(t)
	for _, flag := range []string{"--ready-port " + port, "--ready-http http://127.0.0.1:" + port} {
		u.want(124, u.fixture("start --name web --ready-timeout 300ms "+flag, "hang"), "not ready after 300ms")
	}
}

func TestReadyNotify(t *testing.T) {
	roles := []string{"notify"}
	if os.Geteuid() == 0 {
		roles = append(roles, "notify-as-nobody")
	}
	for _, role := range roles {
		t.Run(role, func(t *testing.T) {
			u := newUser(t)
			u.awaitReadiness("--ready-notify", role)
			testbed.Await(t, "its later messages", func() bool { return strings.Contains(u.ok("logs", "web"), "all sent") })
		})
	}
}

func TestEveryConditionMustHold(t *testing.T) {
	u := newUser(t)
	u.want(124, u.fixture("start --name a --ready-log up --ready-notify", "say up"), "ended before it was ready")
}

func TestAnotherUserCannotDeclareReadiness(t *testing.T) {
	if os.Geteuid() != 0 {
		testbed.SkipFor(t, testbed.VM, "needs root, to be two users")
	}
	u := newUser(t)
	_, done := u.begin(u.fixture("start --name db --ready-notify", "env publish leader await end")...)
	u.Await("leader")
	var socket string
	testbed.Await(t, "the socket's name", func() bool {
		socket = regexp.MustCompile(`NOTIFY_SOCKET=[^"]+`).FindString(u.ok("logs", "db"))
		return socket != ""
	})
	self, _ := os.Executable()
	outsider := exec.Command(self, "play", u.Dir, "notify-as-nobody")
	outsider.Env = []string{socket}
	output, _ := outsider.StdoutPipe()
	u.Tell("go")
	if err := outsider.Start(); err != nil {
		t.Fatal(err)
	}
	defer outsider.Wait()
	defer outsider.Process.Kill()
	// Its later messages cannot all be sent unless the first have been read.
	var said [len("warming up\nall sent\n")]byte
	if err := testbed.Within(t, "the messages", func() error { _, err := io.ReadFull(output, said[:]); return err }); err != nil {
		t.Fatal(err)
	}
	u.Tell("end")
	u.check(testbed.Receive(t, "the start", done), 124)
}

func TestNotifyFromASandboxWorksOrIsRefused(t *testing.T) {
	u := newUser(t)
	u.Tell("go")
	got := u.try(u.server("start --name db --sandbox --write "+u.Dir+" --ready-notify", "notify")...)
	if got.status != 0 {
		u.check(got, 125, "sandbox")
	}
}
