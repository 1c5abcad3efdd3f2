package network_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
)

// comparePeer goes by the peer's own clock. Directly, it is in a sandbox on the machine's network.
func comparePeer(b *testing.B, u *user, allowed, script string) {
	under := func(name, flags string) testbed.Contender {
		return testbed.Contender{Name: name, Run: func() time.Duration {
			n, err := strconv.Atoi(u.succeed(u.sandbox(flags, script)))
			testbed.Check(b, err)
			return time.Duration(n)
		}}
	}
	testbed.Compare(b, 7, under("gateway", "--allow-host "+allowed), under("direct", "--network host"))
}

func pour(size int) func(*net.TCPConn) {
	return func(conn *net.TCPConn) {
		block := make([]byte, 128<<10)
		for range size / len(block) {
			conn.Write(block)
		}
	}
}

func BenchmarkGatewayGiB(b *testing.B) {
	u := newUser(b)
	s := newSite(b).tcp(443, pour(1<<30))
	comparePeer(b, u, s.name, fmt.Sprint("$PEER download ", s.name, ":443 ", 1<<30))
}

func BenchmarkGatewayShortConnections(b *testing.B) {
	u := newUser(b)
	s := newSite(b).web(nil)
	comparePeer(b, u, s.name, "$PEER short "+s.name+" 1000")
}

func BenchmarkGatewayStart(b *testing.B) {
	u := newUser(b)
	testbed.Compare(b, 200,
		testbed.Timed(b, "gateway", func() error { return u.contain("run --sandbox --allow-host example.com -- /bin/true").Run() }),
		testbed.Timed(b, "sandbox", func() error { return u.contain("run --sandbox -- /bin/true").Run() }))
}

// BenchmarkSandboxRuntime needs srt, from the npm package @anthropic-ai/sandbox-runtime.
func BenchmarkSandboxRuntime(b *testing.B) {
	newUser(b)
	contain, dir, settings := testbed.Contain(b), testbed.Dir(b), testbed.Dir(b)+"/settings.json"
	b.Setenv("HOME", testbed.Dir(b))
	testbed.Check(b, os.WriteFile(settings, []byte(`{
		"network": {"allowedDomains": ["example.com"], "deniedDomains": []},
		"filesystem": {"denyRead": ["~", ".env"], "allowWrite": ["."], "denyWrite": []}}`), 0o644))
	testbed.Check(b, exec.Command("sh", "-ec", `cd "$0"; git init -q; echo .env >.gitignore; echo A=1 >.env`, dir).Run())
	testbed.Compare(b, 20,
		testbed.Program(b, "contain", dir, contain, "run", "--profile", "dev", "--allow-host", "example.com", "/bin/true"),
		testbed.Program(b, "srt", dir, "srt", "--settings", settings, "/bin/true"))
}

func BenchmarkGatewayMemory(b *testing.B) {
	u := newUser(b)
	s := newSite(b).tcp(443, pour(1<<30))
	u.start("job", "--empty --allow-host "+s.name)
	gateway := u.gateway(testbed.Observe(b))
	download := func(size int) *exec.Cmd {
		return u.contain("exec job --", peer(b), "download", s.name+":443", strconv.Itoa(size))
	}
	anonymous := func() float64 {
		_, rest, _ := strings.Cut(testbed.Read(b, fmt.Sprintf("/proc/%d/status", gateway.PID)), "RssAnon:")
		kib, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
		return kib / 1024
	}
	u.succeed(download(100 << 20))
	first := anonymous()
	for b.Loop() {
		u.succeed(download(1 << 30))
	}
	b.ReportMetric(first, "MiB-after-100MiB")
	b.ReportMetric(anonymous(), "MiB-after-GiBs")
	b.ReportMetric(0, "ns/op")
}
