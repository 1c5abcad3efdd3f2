package network_test

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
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

// The targets: a large response takes at most twice as long as directly, and a small one at most 0.5 ms longer.
func BenchmarkWithASecret(b *testing.B) {
	block := make([]byte, 1<<20)
	rand.Read(block)
	for _, c := range []struct {
		name           string
		size, requests int
	}{{"1GiB", 1 << 30, 1}, {"1000requests", 100, 1000}} {
		b.Run(c.name, func(b *testing.B) {
			u := withSecret(b)
			s := newSite(b).web(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				for left := c.size; left > 0 && r.Method == http.MethodGet; left -= len(block) {
					w.Write(block[:min(left, len(block))])
				}
			}))
			argv := []string{peer(b), "fetch", "https://" + s.name, strconv.Itoa(c.requests)}
			timed := func(cmd *exec.Cmd) time.Duration {
				n, err := strconv.Atoi(u.succeed(cmd))
				testbed.Check(b, err)
				return time.Duration(n)
			}
			u.start("job", "--empty --timeout 0 --secret TOKEN@"+s.name)
			testbed.Compare(b, 3,
				testbed.Contender{Name: "contain", Run: func() time.Duration { return timed(u.contain("exec job --", argv...)) }},
				testbed.Contender{Name: "direct", Run: func() time.Duration { return timed(u.command(argv...)) }})
			_, peak, _ := strings.Cut(testbed.Read(b, fmt.Sprint("/proc/", u.gateway(testbed.Observe(b)).PID, "/status")), "VmHWM:")
			kB, _ := strconv.Atoi(strings.Fields(peak)[0])
			b.ReportMetric(float64(kB)/1024, "gateway-MiB")
		})
	}
}
