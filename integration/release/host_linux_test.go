package release

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// needsNewer is how a host says that its supervisor is too old for it.
var needsNewer = regexp.MustCompile(`supervisor is older than its host|newer supervisor`)

// A host is a running releasehost of one version, whose supervisor is of the other.
type host struct {
	scene
	own, other version
	mayRefuse  bool // it is the newer of the two

	cmd     *exec.Cmd
	orders  *json.Encoder
	replies *json.Decoder
}

// eachHost runs test with the release's host over today's supervisor, and the reverse.
func eachHost(t *testing.T, test func(t *testing.T, h *host)) {
	released, today := versions(t)
	for _, pair := range [][2]version{{released, today}, {today, released}} {
		t.Run("host_of_"+pair[0].name, func(t *testing.T) {
			t.Parallel()
			h := newHost(t, pair[0], pair[1])
			h.mayRefuse = pair[0] == today
			test(t, h)
		})
	}
}

func newHost(t *testing.T, own, other version) *host {
	h := &host{scene: newScene(t), own: own, other: other}
	h.launch(&syscall.SysProcAttr{Setsid: true})
	t.Cleanup(h.die)
	return h
}

func (h *host) launch(attributes *syscall.SysProcAttr, extra ...*os.File) {
	t := h.t
	h.cmd = &exec.Cmd{Path: h.own.host, Dir: h.Dir, Env: h.environ(), Stderr: os.Stderr, ExtraFiles: extra, SysProcAttr: attributes}
	orders, err := h.cmd.StdinPipe()
	testbed.Check(t, err)
	replies, err := h.cmd.StdoutPipe()
	testbed.Check(t, err)
	testbed.Check(t, h.cmd.Start())
	h.orders, h.replies = json.NewEncoder(orders), json.NewDecoder(replies)
}

func (h *host) die() {
	h.cmd.Process.Kill()
	h.cmd.Wait()
}

// try gives an order, and returns the reply whatever it is.
func (h *host) try(order Order) (reply Reply) {
	h.t.Helper()
	if order.Op == Start && !order.Pooled {
		fields := Fields{"Supervisor": h.other.contain}
		maps.Copy(fields, order.Fields)
		order.Fields = fields
	}
	testbed.Check(h.t, h.orders.Encode(order))
	testbed.Check(h.t, testbed.Within(h.t, "the host to "+string(order.Op), func() error { return h.replies.Decode(&reply) }))
	if h.mayRefuse && order.Op == Start && needsNewer.MatchString(reply.Error) {
		equal(h.t, "the leader of a refused command", reply.PID, 0)
		equal(h.t, "the refused command ran", h.Has("leader.pid"), false)
		h.t.Skip("refused, as a newer host may be: " + reply.Error)
	}
	return reply
}

// do gives an order that must succeed.
func (h *host) do(order Order) Reply {
	h.t.Helper()
	reply := h.try(order)
	if reply.Error != "" {
		h.t.Fatalf("%s: %s", order.Op, reply.Error)
	}
	return reply
}

// start starts a script of the fixture, which must publish "leader".
func (h *host) start(script string, order Order) (leader, supervisor *testbed.Process) {
	h.t.Helper()
	order.Op, order.Argv = Start, h.Argv(script)
	os.Remove(h.Path("leader.pid"))
	reply := h.do(order)
	leader = h.Await("leader")
	equal(h.t, "the leader's PID", reply.PID, leader.PID)
	// It has an observer of its own, since it may outlive the workload.
	supervisor = testbed.Observe(h.t).Supervisor(leader.PID)
	program, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", supervisor.PID))
	testbed.Check(h.t, err)
	equal(h.t, "the supervisor", program, h.other.contain)
	return leader, supervisor
}

// An ending is what Wait, or a Start that failed, gave.
type ending struct {
	Reply
	report.Report
}

// wait checks how the workload ends, and that nothing of it is left.
func (h *host) wait(reason report.Reason, state string, is ...string) ending {
	h.t.Helper()
	e := h.ended(h.try(Order{Op: Wait}), reason, is...)
	equal(h.t, "the leader's end", e.State, state)
	if wantError := state != success || len(is) > 0; wantError != (e.Reply.Error != "") {
		h.t.Errorf("Wait gave the error %q", e.Reply.Error)
	}
	h.AssertGone()
	return e
}

func (h *host) ended(reply Reply, reason report.Reason, is ...string) ending {
	h.t.Helper()
	e := ending{reply, decode[report.Report](h.t, string(reply.Result))}
	slices.Sort(reply.Is)
	if e.Reason != reason || !slices.Equal(reply.Is, is) || (e.Report.Error != nil && reason != report.StartFailed) {
		h.t.Fatalf("got the error %q, which is %v, and the result %s; want %v and the reason %q", reply.Error, reply.Is, reply.Result, is, reason)
	}
	return e
}

// How a leader ends.
const (
	success    = "exit status 0"
	terminated = "signal: terminated"
	killed     = "signal: killed"
)

// recorded adds a report and an event log to fields.
func (h *host) recorded(fields Fields) Order {
	fields["ReportPath"], fields["EventsPath"] = h.Path("report"), h.Path("events")
	return Order{Fields: fields}
}

// expectRecord checks that the report and the event log both tell of result.
func (h *host) expectRecord(result report.Report, kinds string) {
	h.t.Helper()
	equal(h.t, "the report", summary(testbed.ReadReport(h.t, h.Path("report"))), summary(result))
	var got []string
	for line := range strings.Lines(testbed.Read(h.t, h.Path("events"))) {
		event := decode[report.Event](h.t, line)
		got = append(got, string(event.Kind))
		if event.Version != report.Version || time.Since(event.Time).Abs() > time.Hour {
			h.t.Errorf("a bad version or time: %s", line)
		}
		if event.Kind == report.EventStopping {
			equal(h.t, "the reason for stopping", event.Reason, result.Reason)
		}
		if event.Report != nil {
			equal(h.t, "the last event's report", summary(*event.Report), summary(result))
		}
	}
	equal(h.t, "the events", strings.Join(got, " "), kinds)
}

// awaitRecord is expectRecord for a supervisor that finishes alone.
func (h *host) awaitRecord(supervisor *testbed.Process, reason report.Reason, kinds string) {
	h.t.Helper()
	testbed.Await(h.t, "the supervisor to exit", supervisor.Exited)
	h.AssertGone()
	result := testbed.ReadReport(h.t, h.Path("report"))
	equal(h.t, "the reason", result.Reason, reason)
	h.expectRecord(result, kinds)
}
