package plugin_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-plugin"

	"github.com/contain/contain"
	"github.com/contain/contain/goplugin"
	"github.com/contain/contain/integration/plugin/probe"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// A rig is a plugin whose host is the test. Adjust cmd and config, then start it.
type rig struct {
	*testbed.Observer
	t       *testing.T
	temp    string // the host's directory for temporary files
	cmd     *contain.Cmd
	config  *plugin.ClientConfig
	options []goplugin.Option
	client  *plugin.Client
}

func newRig(t *testing.T, protocol plugin.Protocol) *rig {
	t.Helper()
	r := &rig{Observer: testbed.Observe(t), t: t, config: probe.Config(protocol)}
	r.cmd = contain.Command(probeProgram(t), r.Dir, "plugin", string(protocol))
	r.cmd.Grace = 100 * time.Millisecond
	r.config.StartTimeout = testbed.Patience()
	r.temp = setTempRoot(t, testbed.Dir(t))
	return r
}

// impostor returns a rig whose plugin is a fixture's script.
func impostor(t *testing.T, script ...string) *rig {
	t.Helper()
	fixture := testbed.Fixture(t)
	r := newRig(t, plugin.ProtocolGRPC)
	r.cmd.Path, r.cmd.Args = fixture, append([]string{fixture, r.Dir}, script...)
	return r
}

func (r *rig) newClient() *plugin.Client {
	r.config.RunnerFunc = goplugin.RunnerFunc(r.cmd, r.options...)
	r.client = plugin.NewClient(r.config)
	r.t.Cleanup(r.kill)
	return r.client
}

func (r *rig) start() probe.Client {
	r.t.Helper()
	dispensed, err := probe.Dispense(r.newClient())
	testbed.Check(r.t, err)
	return dispensed
}

// fail returns the error of a start, which must leave nothing even without a Kill.
func (r *rig) fail() error {
	r.t.Helper()
	client := r.newClient()
	err := testbed.Within(r.t, "the start to fail", func() error { _, err := client.Start(); return err })
	if err == nil {
		r.t.Fatal("the plugin started")
	}
	r.AssertGone()
	assertEmpty(r.t, r.temp)
	return err
}

func (r *rig) kill() {
	r.t.Helper()
	_ = testbed.Within(r.t, "Kill to return", func() error { r.client.Kill(); return nil })
}

func do(t *testing.T, client probe.Client, request string) string {
	t.Helper()
	var answer string
	testbed.Check(t, testbed.Within(t, "the plugin to answer "+request, func() (err error) {
		answer, err = client.Do(t.Context(), request)
		return err
	}))
	return answer
}

// environ returns the plugin's values of a variable, of which there should be one at most.
func environ(t *testing.T, client probe.Client, name string) (values []string) {
	t.Helper()
	for entry := range strings.SplitSeq(do(t, client, "environ"), "\x00") {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			values = append(values, value)
		}
	}
	return values
}

func assertCallsBack(t *testing.T, client probe.Client) {
	t.Helper()
	if got, err := client.CallBack(testbed.Context(t)); got != probe.Greeting || err != nil {
		t.Errorf("through the broker: %q, %v", got, err)
	}
}

func TestTransports(t *testing.T) {
	for _, c := range []struct {
		protocol       plugin.Protocol
		tls, multiplex bool
	}{
		{plugin.ProtocolGRPC, false, false},
		{plugin.ProtocolGRPC, true, false},
		{plugin.ProtocolGRPC, true, true},
		{plugin.ProtocolNetRPC, false, false},
		{plugin.ProtocolNetRPC, true, false},
	} {
		t.Run(fmt.Sprintf("%s,tls=%t,multiplex=%t", c.protocol, c.tls, c.multiplex), func(t *testing.T) {
			r := newRig(t, c.protocol)
			r.config.AutoMTLS, r.config.GRPCBrokerMultiplex = c.tls, c.multiplex
			client := r.start()
			do(t, client, "announce")
			if pid := r.Await("plugin").PID; r.client.ID() != fmt.Sprint(pid) {
				t.Errorf("the ID of process %d is %q", pid, r.client.ID())
			}
			assertCallsBack(t, client)
			r.kill()
			r.AssertGone()
			assertEmpty(t, r.temp)
			if r.cmd.Result == nil {
				t.Error("there is no Result")
			}
		})
	}
}

func TestResultNamesLeftovers(t *testing.T) {
	r := newRig(t, plugin.ProtocolGRPC)
	do(t, r.start(), "family")
	child, grandchild := r.Await("child"), r.Await("grandchild")
	// Kill does the same, but gives the plugin only two seconds to exit by itself.
	connection, err := r.client.Client()
	testbed.Check(t, err)
	testbed.Check(t, testbed.Within(t, "the connection to close", connection.Close))
	testbed.Await(t, "the plugin to exit", r.client.Exited)
	r.AssertGone()
	r.kill()
	result := r.cmd.Result
	for _, p := range []*testbed.Process{child, grandchild} {
		if !slices.ContainsFunc(result.Leftovers, func(left report.Process) bool { return left.PID == p.PID }) {
			t.Errorf("%s is not among the leftovers %v", p.Name, result.Leftovers)
		}
	}
	if result.Reason != report.Exit || !r.cmd.ProcessState.Success() {
		t.Errorf("the plugin ended by %s, with %v", result.Reason, r.cmd.ProcessState)
	}
}

func TestContextEndsPlugin(t *testing.T) {
	r := newRig(t, plugin.ProtocolGRPC)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.cmd = contain.CommandContext(ctx, r.cmd.Path, r.cmd.Args[1:]...)
	r.cmd.Grace = contain.NoGrace
	exited := make(chan error, 1)
	r.options = append(r.options, goplugin.OnExit(func(err error) {
		r.client.Kill() // which must not wait for this function
		exited <- err
	}))
	do(t, r.start(), "family")
	r.Await("child")
	r.Await("grandchild")
	cancel()
	if err := testbed.Receive(t, "OnExit", exited); !errors.Is(err, context.Canceled) || r.cmd.Result.Reason != report.Canceled {
		t.Errorf("got %v, with the reason %q", err, r.cmd.Result.Reason)
	}
	r.AssertGone()
}

func TestContextEndsStart(t *testing.T) {
	r := newRig(t, plugin.ProtocolGRPC)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.cmd = contain.CommandContext(ctx, r.cmd.Path, r.Dir, "mute")
	r.cmd.Grace = contain.NoGrace
	client, result := r.newClient(), make(chan error, 1)
	go func() { _, err := client.Start(); result <- err }()
	for _, name := range []string{"plugin", "child", "grandchild"} {
		r.Await(name)
	}
	cancel()
	assertMentions(t, fmt.Sprint(testbed.Receive(t, "the start to fail", result)), "it was cancelled", "still loading the model")
	r.AssertGone()
	assertEmpty(t, r.temp)
}

func TestEnvironment(t *testing.T) {
	for _, skipHost := range []bool{false, true} {
		t.Run(fmt.Sprint("SkipHostEnv=", skipHost), func(t *testing.T) {
			r := newRig(t, plugin.ProtocolGRPC)
			t.Setenv("INHERITED", "from the host")
			t.Setenv("OVERRIDDEN", "from the host")
			t.Setenv("PLUGIN_MIN_PORT", "1")
			t.Setenv("PLUGIN_MULTIPLEX_GRPC", "true") // as in a host that is itself a plugin
			r.config.SkipHostEnv = skipHost
			r.cmd.Env = []string{
				"OVERRIDDEN=by the caller", "ODD=" + oddValue,
				"PROBE_COOKIE=wrong", "PLUGIN_PROTOCOL_VERSIONS=9", "PLUGIN_CLIENT_CERT=wrong", "PLUGIN_UNIX_SOCKET_DIR=/nowhere",
			}
			want := map[string][]string{
				"INHERITED": {"from the host"}, "OVERRIDDEN": {"by the caller"}, "ODD": {oddValue},
				"PROBE_COOKIE": {"probe"}, "PLUGIN_PROTOCOL_VERSIONS": {"1"}, "PLUGIN_MIN_PORT": {"10000"},
				"PLUGIN_CLIENT_CERT": nil, "PLUGIN_MULTIPLEX_GRPC": nil,
			}
			if skipHost {
				want["INHERITED"] = nil
			}
			client := r.start()
			for name, values := range want {
				if got := environ(t, client, name); !slices.Equal(got, values) {
					t.Errorf("%s is %q, want %q", name, got, values)
				}
			}
		})
	}
}

func TestStdin(t *testing.T) {
	path := filepath.Join(testbed.Dir(t), "input")
	testbed.Check(t, os.WriteFile(path, []byte("the host's"), 0o644))
	file, err := os.Open(path)
	testbed.Check(t, err)
	defer file.Close()
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	os.Stdin = file

	own := newRig(t, plugin.ProtocolGRPC)
	own.cmd.Stdin = strings.NewReader("its own")
	for want, r := range map[string]*rig{"its own": own, "the host's": newRig(t, plugin.ProtocolGRPC)} {
		if got := do(t, r.start(), "stdin"); got != want {
			t.Errorf("the plugin read %q, want %q", got, want)
		}
	}
}

// gatedWriter takes nothing until its gate is closed.
type gatedWriter struct {
	gate    chan struct{}
	written bytes.Buffer
}

func (w *gatedWriter) Write(p []byte) (int, error) {
	<-w.gate
	return w.written.Write(p)
}

func TestLastWordsOutliveThePlugin(t *testing.T) {
	const lines = 20_000 // several pipes' worth
	r := newRig(t, plugin.ProtocolGRPC)
	log := &gatedWriter{gate: make(chan struct{})}
	r.config.Stderr = log
	exited := make(chan error, 1)
	r.options = append(r.options, goplugin.OnExit(func(err error) { exited <- err }))
	client := r.start()
	func() {
		defer close(log.gate)
		do(t, client, "announce")
		r.Await("plugin")
		go client.Do(t.Context(), fmt.Sprint("die ", lines)) //nolint:errcheck // it dies before it answers
		if exit, ok := errors.AsType[*contain.ExitError](testbed.Receive(t, "the plugin's end", exited)); !ok || exit.ExitCode() != 3 {
			t.Errorf("the plugin ended with %v", exit)
		}
		r.AssertGone()
	}()
	r.kill()
	var want strings.Builder
	for i := range lines {
		fmt.Fprintln(&want, "last words", i)
	}
	if got := log.written.String(); got != want.String() {
		t.Errorf("got %d bytes of the log, want %d", len(got), want.Len())
	}
}

func TestLongLineBlocksNothing(t *testing.T) {
	r := newRig(t, plugin.ProtocolGRPC)
	client := r.start()
	do(t, client, "print 1048576")
	_, _ = client.Do(t.Context(), "die 0") // it dies before it answers
	testbed.Await(t, "go-plugin's Wait to return", r.client.Exited)
	r.kill()
}

func TestFailedHandshakes(t *testing.T) {
	for name, c := range map[string]struct{ script, mentions []string }{
		"exit": {
			[]string{"warn", "no licence file", "exit", "7"},
			[]string{"ended before its handshake (exit status 7)", "standard error was:\n\tno licence file"},
		},
		"silence": {nil, []string{"ended before its handshake (exit status 0)", "nothing to its standard error"}},
		"rubbish": {
			[]string{"warn", "\x1b[2Jcleared", "say", "usage: frob FILE", "hang"},
			[]string{"usage: frob FILE", "printed something else before its handshake", `\x1b[2Jcleared`},
		},
		"flood":         {[]string{"flood", "4000000"}, []string{"printed something else"}},
		"other version": {[]string{"say", "1|2|tcp|127.0.0.1:1|grpc", "hang"}, []string{"API version"}},
		"noisy": {
			[]string{"repeat", "600", "[", "warn", strings.Repeat("more than the backlog holds ", 150), "]", "warn", "the end", "exit", "1"},
			[]string{"exit status 1", "omitting", "the end"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := impostor(t, append([]string{"detached", "[", "publish", "child", "hang", "]", "await", "go"}, c.script...)...)
			r.cmd.Linger = contain.NoLinger
			client, result := r.newClient(), make(chan error, 1)
			go func() { _, err := client.Start(); result <- err }()
			r.Await("child")
			r.Tell("go")
			assertMentions(t, fmt.Sprint(testbed.Receive(t, "the start to fail", result)), c.mentions...)
			r.AssertGone()
			assertEmpty(t, r.temp)
		})
	}
}

func TestLongLineInPlaceOfHandshake(t *testing.T) {
	r := newRig(t, plugin.ProtocolGRPC)
	r.cmd.Args = []string{r.cmd.Path, r.Dir, "verbose"}
	failure := r.fail().Error()
	assertMentions(t, failure, "a line of over 65535 bytes")
	if len(failure) > 1000 {
		t.Errorf("the error is %d bytes long", len(failure))
	}
}

func TestFailedStarts(t *testing.T) {
	for name, c := range map[string]struct {
		adjust  func(*rig)
		is      error
		mention string
	}{
		"missing":     {func(r *rig) { r.cmd = contain.Command(r.Path("missing.exe")) }, fs.ErrNotExist, "missing.exe"},
		"not on PATH": {func(r *rig) { r.cmd = contain.Command("no-such-plugin") }, exec.ErrNotFound, "no-such-plugin"},
		"checksum":    {func(r *rig) { r.cmd.SHA256 = make([]byte, sha256.Size) }, contain.ErrChecksum, "pluginprobe"},
		"supervisor":  {func(r *rig) { r.cmd.Supervisor = r.Path("missing.exe") }, fs.ErrNotExist, "supervisor"},
		"nil":         {func(r *rig) { r.cmd = nil }, nil, "the command is nil"},
		"Stderr":      {func(r *rig) { r.cmd.Stderr = os.Stderr }, nil, "in the ClientConfig"},
		"PTY":         {func(r *rig) { r.cmd.PTY = true }, nil, "PTY"},
		"Ready":       {func(r *rig) { r.cmd.Ready = &contain.Readiness{} }, nil, "Ready"},
		"TempDirLink": {func(r *rig) { r.cmd.TempDirLink = r.Path("link") }, nil, "TempDirLink"},
		"Detach":      {func(r *rig) { r.cmd.Detach, r.cmd.Name = true, "plugin" }, nil, "Detach"},
		"Wrapper":     {func(r *rig) { r.cmd.Wrapper = true }, nil, "Wrapper"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, plugin.ProtocolGRPC)
			c.adjust(r)
			first := r.fail()
			_, second := r.client.Client() // which tries again
			for _, err := range []error{first, second} {
				if c.is != nil && !errors.Is(err, c.is) {
					t.Errorf("got %v, want %v", err, c.is)
				}
				assertMentions(t, fmt.Sprint(err), c.mention)
			}
			assertEmpty(t, r.temp)
		})
	}
}

func TestVerifiedPlugin(t *testing.T) {
	r := newRig(t, plugin.ProtocolGRPC)
	r.cmd.SHA256 = digestOf(t, r.cmd.Path)
	assertCallsBack(t, r.start())
	r.kill()
	assertEmpty(t, r.temp)
}

func TestCommandServesOnce(t *testing.T) {
	r := newRig(t, plugin.ProtocolGRPC)
	client := r.start()
	for _, runner := range []*plugin.ClientConfig{r.config, {RunnerFunc: goplugin.RunnerFunc(r.cmd)}} {
		config := probe.Config(plugin.ProtocolGRPC)
		config.RunnerFunc = runner.RunnerFunc
		_, err := plugin.NewClient(config).Start()
		assertMentions(t, fmt.Sprint(err), "each start of a plugin needs a new one")
	}
	assertCallsBack(t, client) // the first is unharmed
	r.kill()
	assertEmpty(t, r.temp)
}
