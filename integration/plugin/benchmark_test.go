package plugin_test

import (
	"os/exec"
	"testing"
	"time"

	"github.com/hashicorp/go-plugin"

	"github.com/contain/contain"
	"github.com/contain/contain/goplugin"
	"github.com/contain/contain/integration/plugin/probe"
	"github.com/contain/contain/internal/test/testbed"
)

// BenchmarkStartToFirstCall times a gRPC plugin from NewClient to its first
// answer, in turns with plain go-plugin. The ratio is that of the medians.
func BenchmarkStartToFirstCall(b *testing.B) {
	const rounds = 200
	program, args := probeProgram(b), []string{testbed.Dir(b), "plugin", "grpc"}
	supervisor, pool := testbed.Contain(b), contain.NewPool(1)
	defer pool.Close()
	for _, c := range []struct {
		name   string
		adjust func(*contain.Cmd)
	}{
		{"self", func(*contain.Cmd) {}},
		{"dedicated", func(cmd *contain.Cmd) { cmd.Supervisor = supervisor }},
		{"pool", func(cmd *contain.Cmd) { cmd.Pool = pool }},
	} {
		b.Run(c.name, func(b *testing.B) {
			testbed.Compare(b, rounds, testbed.Contender{Name: "contained", Run: func() time.Duration {
				cmd := contain.Command(program, args...)
				c.adjust(cmd)
				config := probe.Config(plugin.ProtocolGRPC)
				config.RunnerFunc = goplugin.RunnerFunc(cmd)
				return firstCall(b, config)
			}}, testbed.Contender{Name: "plain", Run: func() time.Duration {
				config := probe.Config(plugin.ProtocolGRPC)
				config.Cmd = exec.Command(program, args...)
				return firstCall(b, config)
			}})
		})
	}
}

func firstCall(b *testing.B, config *plugin.ClientConfig) time.Duration {
	b.Helper()
	began := time.Now()
	client := plugin.NewClient(config)
	defer client.Kill()
	dispensed, err := probe.Dispense(client)
	testbed.Check(b, err)
	_, err = dispensed.Do(b.Context(), "echo")
	testbed.Check(b, err)
	return time.Since(began)
}
