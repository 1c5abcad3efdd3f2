package network_test

import (
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
)

// compare takes turns, and reports both medians and their ratio.
func compare(b *testing.B, rounds int, gateway, direct func() time.Duration) {
	var times [2][]time.Duration
	for b.Loop() {
		for range rounds {
			times[0], times[1] = append(times[0], gateway()), append(times[1], direct())
		}
	}
	var medians [2]float64
	for i, name := range []string{"gateway-ms", "direct-ms"} {
		slices.Sort(times[i])
		medians[i] = times[i][len(times[i])/2].Seconds() * 1000
		b.ReportMetric(medians[i], name)
	}
	b.ReportMetric(medians[0]/medians[1], "ratio")
	b.ReportMetric(0, "ns/op")
}

// comparePeer goes by the peer's own clock. Directly, it is in a sandbox on the machine's network.
func comparePeer(u *user, rounds int, allowed, script string) {
	run := func(flags string) func() time.Duration {
		return func() time.Duration {
			n, err := strconv.Atoi(u.succeed(u.sandbox(flags, script)))
			testbed.Check(u.t, err)
			return time.Duration(n)
		}
	}
	compare(u.t.(*testing.B), rounds, run("--allow-host "+allowed), run("--network host"))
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
	comparePeer(u, 7, s.name, fmt.Sprint("$PEER download ", s.name, ":443 ", 1<<30))
}

func BenchmarkGatewayShortConnections(b *testing.B) {
	u := newUser(b)
	s := newSite(b).web(nil)
	comparePeer(u, 7, s.name, "$PEER short "+s.name+" 1000")
}

func BenchmarkGatewayStart(b *testing.B) {
	u := newUser(b)
	run := func(flags string) func() time.Duration {
		return func() time.Duration {
			cmd := u.contain("run --sandbox " + flags + " -- /bin/true")
			began := time.Now()
			testbed.Check(b, cmd.Run())
			return time.Since(began)
		}
	}
	compare(b, 200, run("--allow-host example.com"), run(""))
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
