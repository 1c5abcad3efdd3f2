package testbed

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// FreePort returns a TCP port on which nothing listens at host. It is below every
// system's ephemeral range, so the kernel will not hand it out meanwhile.
func FreePort(t testing.TB, host string) (port string) {
	t.Helper()
	const first, end = 2000, 10000
	Await(t, "a free port on "+host, func() bool {
		port = strconv.Itoa(first + rand.N(end-first))
		listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
		return err == nil && listener.Close() == nil
	})
	return port
}
