package named_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/testbed"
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
	for range 20000 { // far more than the socket holds, so most come after the release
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
