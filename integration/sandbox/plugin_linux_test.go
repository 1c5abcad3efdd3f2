package sandbox_test

import (
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/go-plugin"

	"github.com/contain/contain"
	"github.com/contain/contain/goplugin"
	"github.com/contain/contain/integration/plugin/probe"
	"github.com/contain/contain/internal/test/testbed"
)

func TestPlugin(t *testing.T) {
	needSandbox(t)
	t.Setenv("HOST_TOKEN", "dummy")
	for _, protocol := range []plugin.Protocol{plugin.ProtocolNetRPC, plugin.ProtocolGRPC} {
		for _, sandbox := range []*contain.Sandbox{nil, {}} {
			work, outside := testbed.Dir(t), testbed.Dir(t)
			cmd := contain.Command(testbed.Binary(t, "integration/plugin/pluginprobe"), work, "plugin", string(protocol))
			cmd.Dir, cmd.Sandbox = work, sandbox
			config := probe.Config(protocol)
			config.RunnerFunc = goplugin.RunnerFunc(cmd)
			config.GRPCBrokerMultiplex = protocol == plugin.ProtocolGRPC && landlockABI() < 9
			client := plugin.NewClient(config)
			t.Cleanup(client.Kill)
			served, err := probe.Dispense(client)
			testbed.Check(t, err)

			if greeting, err := served.CallBack(t.Context()); err != nil || greeting != probe.Greeting {
				t.Errorf("%s, sandbox %v: calling the host back gave %q, %v", protocol, sandbox, greeting, err)
			}
			if env, err := served.Do(t.Context(), "environ"); !strings.Contains(env, "PATH=") || strings.Contains(env, "HOST_TOKEN=") != (sandbox == nil) {
				t.Errorf("%s, sandbox %v: its environment is %q, %v", protocol, sandbox, env, err)
			}
			for path, want := range map[string]bool{work + "/file": true, outside + "/file": sandbox == nil} {
				_, err := served.Do(t.Context(), "write "+path)
				if _, missing := os.Stat(path); (missing == nil) != want {
					t.Errorf("%s, sandbox %v: writing %s gave %v", protocol, sandbox, path, err)
				}
			}
		}
	}
}

func TestListenerReachesNoSocket(t *testing.T) {
	needSandbox(t)
	s := newScene(t, caller{root: true})
	for _, act := range [][]string{
		{"dial", "unix", s.listen("unix", s.fresh("readable"))},
		{"send-from-pair", s.echo("unixgram", s.fresh("readable"))},
	} {
		for _, sandbox := range []*contain.Sandbox{nil, {Read: []string{s.path("readable")}, ListenUnix: true}} {
			cmd := contain.Command(attempt(t), act...)
			cmd.Dir, cmd.Sandbox = s.path("work"), sandbox
			output, err := cmd.CombinedOutput()
			if want := map[bool]int{true: 0, false: 1}[sandbox == nil]; cmd.ProcessState.ExitCode() != want {
				t.Errorf("%q with the sandbox %v: %v\n%s", act, sandbox, err, output)
			}
		}
	}
}
