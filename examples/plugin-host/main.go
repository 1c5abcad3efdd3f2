// Plugin-host shows a plugin's child ending with the plugin:
//
//	go run ./examples/plugin-host
//
// The program is its own plugin. That starts a helper, and then crashes. With
// go-plugin alone, the helper would run on.
package main

import (
	"fmt"
	"log"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"github.com/contain/contain"
	"github.com/contain/contain/goplugin"
)

var (
	handshake = plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "EXAMPLE_PLUGIN", MagicCookieValue: "worker"}
	plugins   = plugin.PluginSet{"worker": workerPlugin{}}
)

func main() {
	switch {
	case len(os.Args) == 1:
		if err := host(); err != nil {
			log.Fatal(err)
		}
	case os.Args[1] == "plugin":
		plugin.Serve(&plugin.ServeConfig{HandshakeConfig: handshake, Plugins: plugins})
	case os.Args[1] == "helper":
		time.Sleep(time.Minute)
	default:
		log.Fatal("usage: plugin-host")
	}
}

func host() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := contain.Command(self, "plugin")
	cmd.Grace = time.Second
	client := plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig: handshake,
		Plugins:         plugins,
		Logger:          hclog.NewNullLogger(),
		RunnerFunc:      goplugin.RunnerFunc(cmd),
	})
	defer client.Kill()

	worker, err := dispense(client)
	if err != nil {
		return err
	}
	var helper int
	if err := worker.Call("Plugin.StartHelper", struct{}{}, &helper); err != nil {
		return err
	}
	fmt.Printf("plugin %s started helper %d\n", client.ID(), helper)
	fmt.Println("the next call failed:", worker.Call("Plugin.Crash", 3, new(struct{})))

	client.Kill()
	fmt.Println("the plugin ended with", cmd.ProcessState)
	for _, p := range cmd.Result.Leftovers {
		fmt.Printf("process %d was ended with it\n", p.PID)
	}
	return nil
}
