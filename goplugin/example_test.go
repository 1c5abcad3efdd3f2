package goplugin_test

import (
	"errors"
	"log"
	"time"

	"github.com/hashicorp/go-plugin"

	"github.com/contain/contain"
	"github.com/contain/contain/goplugin"
)

// These are the host's own, as they would be without the runner.
var (
	handshake plugin.HandshakeConfig
	plugins   plugin.PluginSet
)

func ExampleRunnerFunc() {
	cmd := contain.Command("./my-plugin")
	cmd.Grace = time.Second
	client := plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig: handshake,
		Plugins:         plugins,
		RunnerFunc:      goplugin.RunnerFunc(cmd),
	})
	if _, err := client.Client(); err != nil {
		log.Fatal(err)
	}

	// Dispense the plugin and use it.

	client.Kill()
	log.Printf("the plugin left %d processes, which have been ended", cmd.Result.LeftoverCount)
}

func ExampleOnExit() {
	cmd := contain.Command("./my-plugin")
	cmd.CPUTime = time.Minute
	client := plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig: handshake,
		Plugins:         plugins,
		RunnerFunc: goplugin.RunnerFunc(cmd, goplugin.OnExit(func(err error) {
			if errors.Is(err, contain.ErrCPUTime) {
				log.Print("the plugin has used up its processor time")
			}
		})),
	})
	defer client.Kill()
}
