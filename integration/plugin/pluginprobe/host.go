package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/go-plugin"

	"github.com/contain/contain"
	"github.com/contain/contain/goplugin"
	"github.com/contain/contain/integration/plugin/probe"
)

// grace is long enough that a call which did not wait for it would be caught out.
const grace = 200 * time.Millisecond

// A session is a host's state between orders.
type session struct {
	config *plugin.ClientConfig
	client *plugin.Client
	plugin *probe.GRPCClient

	cancel  context.CancelFunc // of the call in progress
	outcome chan error
}

// host runs this program with args as its plugin, and answers each line of its
// input with one quoted line: the error, if any. The runner is "plain" for
// go-plugin's own, "self" for contain's, or the path of a dedicated supervisor.
func host(runner string, args []string) {
	s := &session{config: probe.Config(plugin.ProtocolGRPC)}
	if runner == "plain" {
		s.config.Cmd = self(args...)
	} else {
		cmd := contain.Command(os.Args[0], append([]string{dir}, args...)...)
		cmd.Grace = grace
		if runner != "self" {
			cmd.Supervisor = runner
		}
		s.config.RunnerFunc = goplugin.RunnerFunc(cmd)
	}
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		var answer string
		if err := s.obey(orders.Text()); err != nil {
			answer = err.Error()
		}
		fmt.Printf("%q\n", answer)
	}
}

func (s *session) obey(order string) (err error) {
	switch verb, arg, _ := strings.Cut(order, " "); verb {
	case "start": // TIMEOUT
		s.config.StartTimeout = must(time.ParseDuration(arg))
		s.client = plugin.NewClient(s.config)
		var dispensed probe.Client
		dispensed, err = probe.Dispense(s.client)
		s.plugin, _ = dispensed.(*probe.GRPCClient)
	case "do": // REQUEST
		_, err = s.plugin.Do(context.Background(), arg)
	case "callback":
		_, err = s.plugin.CallBack(context.Background())
	case "unary": // REQUEST, which is not waited for
		s.begin(s.plugin.Do, arg)
	case "stream": // likewise
		s.begin(s.plugin.Stream, arg)
	case "cancel":
		s.cancel()
		err = <-s.outcome
	case "await-exit":
		for !s.client.Exited() {
			time.Sleep(time.Millisecond)
		}
	case "kill":
		s.client.Kill()
	default:
		err = fmt.Errorf("unknown order %q", order)
	}
	return err
}

func (s *session) begin(call probe.Handler, request string) {
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel, s.outcome = cancel, make(chan error, 1)
	go func() {
		_, err := call(ctx, request)
		s.outcome <- err
	}()
}
