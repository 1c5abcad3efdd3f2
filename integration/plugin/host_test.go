package plugin_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
)

// A way is one way for a host to run its plugin.
type way string

const (
	plain     way = "plain"     // go-plugin alone: the baseline
	self      way = "self"      // the runner, with the host as its own supervisor
	dedicated way = "dedicated" // the runner, with the contain command as the supervisor
)

// eachWay runs a probe against the baseline and both kinds of supervisor, side by side.
func eachWay(t *testing.T, probe func(*testing.T, way)) {
	t.Helper()
	var probes sync.WaitGroup
	for _, w := range []way{plain, self, dedicated} {
		probes.Go(func() { t.Run(string(w), func(t *testing.T) { probe(t, w) }) })
	}
	probes.Wait()
}

// A host is a process that runs a plugin, and the observer of them all.
type host struct {
	*testbed.Observer
	t       *testing.T
	cmd     *exec.Cmd
	temp    string // its directory for temporary files
	orders  io.Writer
	answers *bufio.Reader
}

// newHost prepares a host whose plugin will be the probe in the given role.
func newHost(t *testing.T, w way, role ...string) *host {
	t.Helper()
	runner := string(w)
	if w == dedicated {
		runner = testbed.Contain(t)
	}
	h := &host{Observer: testbed.Observe(t), t: t, temp: testbed.Dir(t)}
	h.cmd = exec.Command(probeProgram(t), append([]string{h.Dir, "host", runner}, role...)...)
	h.cmd.Env, h.cmd.Stderr = os.Environ(), os.Stderr
	for _, name := range tempVariables {
		h.cmd.Env = append(h.cmd.Env, name+"="+h.temp)
	}
	orders, err := h.cmd.StdinPipe()
	testbed.Check(t, err)
	answers, err := h.cmd.StdoutPipe()
	testbed.Check(t, err)
	h.orders, h.answers = orders, bufio.NewReader(answers)
	return h
}

func (h *host) start() {
	h.t.Helper()
	testbed.Check(h.t, h.cmd.Start())
	h.t.Cleanup(h.kill)
}

// connect has the host start its plugin, and returns that process.
func (h *host) connect() *testbed.Process {
	h.t.Helper()
	h.order("start " + testbed.Patience().String())
	h.order("do announce")
	return h.await("plugin")
}

// startPlugin returns a host that is connected to its plugin, and the plugin's process.
func startPlugin(t *testing.T, w way) (*host, *testbed.Process) {
	t.Helper()
	h := newHost(t, w, "plugin", "grpc")
	h.start()
	return h, h.connect()
}

// kill gives the host no chance to clean up.
func (h *host) kill() {
	_ = h.cmd.Process.Kill() // it may be dead already
	_ = h.cmd.Wait()
}

func (h *host) order(order string) {
	h.t.Helper()
	h.send(order)
	if failure := h.answer(order); failure != "" {
		h.t.Fatalf("%s: %s", order, failure)
	}
}

func (h *host) send(order string) {
	h.t.Helper()
	_, err := fmt.Fprintln(h.orders, order)
	testbed.Check(h.t, err)
}

// answer returns the text of the error with which an order ended, if any.
func (h *host) answer(order string) (failure string) {
	h.t.Helper()
	testbed.Check(h.t, testbed.Within(h.t, "the host to "+order, func() error {
		line, err := h.answers.ReadString('\n')
		if err == nil {
			_, err = fmt.Sscanf(line, "%q", &failure)
		}
		return err
	}))
	return failure
}

// await takes a handle to a process that has acknowledged readiness.
func (h *host) await(name string) *testbed.Process {
	h.t.Helper()
	p := h.Await(name)
	h.assertAnswers(p)
	return p
}

// family has the plugin start an uncooperative child, and that a detached grandchild.
func (h *host) family() []*testbed.Process {
	h.t.Helper()
	h.order("do family")
	return []*testbed.Process{h.await("child"), h.await("grandchild")}
}

// read waits for a process to publish a file.
func (h *host) read(name string) string {
	h.t.Helper()
	var content []byte
	testbed.Await(h.t, name, func() bool {
		var err error
		content, err = os.ReadFile(h.Path(name))
		return err == nil
	})
	return string(content)
}

// assertAnswers proves that processes are running, and not merely there.
func (h *host) assertAnswers(processes ...*testbed.Process) {
	h.t.Helper()
	for _, p := range processes {
		conn, err := net.DialTimeout("tcp", h.read(p.Name+".addr"), testbed.Patience())
		if err != nil {
			h.t.Fatalf("%s should be alive: %v", p.Name, err)
		}
		testbed.Check(h.t, conn.SetDeadline(time.Now().Add(testbed.Patience())))
		answer, err := io.ReadAll(conn)
		conn.Close()
		if string(answer) != p.Name || p.Exited() {
			h.t.Fatalf("%s should be alive: it answered %q, %v", p.Name, answer, err)
		}
	}
}

// assertNothingLeft checks that at this instant no process or socket directory is left.
func (h *host) assertNothingLeft() {
	h.t.Helper()
	h.AssertGone()
	assertEmpty(h.t, h.temp)
}

// awaitNothingLeft is for when there is no host to say that the ending is over.
func (h *host) awaitNothingLeft() {
	h.t.Helper()
	h.AwaitGone()
	testbed.Await(h.t, "the socket directory to be removed", func() bool { return len(entries(h.t, h.temp)) == 0 })
}
