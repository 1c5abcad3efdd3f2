// Package probe is the protocol between the test plugin and its hosts. It uses
// go-plugin as any plugin would, and knows nothing of the runner.
package probe

import (
	"context"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
)

// name is that of the one plugin in the set.
const name = "probe"

// Greeting is what a host answers when the plugin calls it back.
const Greeting = "hello from the host"

// Handshake is shared by both sides.
var Handshake = plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "PROBE_COOKIE", MagicCookieValue: "probe"}

// A Handler carries out a request in the plugin. Over gRPC, ctx is the call's.
type Handler func(ctx context.Context, request string) (string, error)

// A Client is a host's view of the plugin.
type Client interface {
	// Do passes a request to the plugin's [Handler].
	Do(ctx context.Context, request string) (string, error)
	// CallBack has the plugin fetch the [Greeting] through the broker.
	CallBack(ctx context.Context) (string, error)
}

// Serve is the plugin's main function.
func Serve(protocol plugin.Protocol, handle Handler) {
	config := &plugin.ServeConfig{HandshakeConfig: Handshake, Plugins: plugins(protocol, handle), Logger: hclog.NewNullLogger()}
	if protocol == plugin.ProtocolGRPC {
		config.GRPCServer = plugin.DefaultGRPCServer
	}
	plugin.Serve(config)
}

// Config returns a host's configuration, which lacks only the way to run the plugin.
func Config(protocol plugin.Protocol) *plugin.ClientConfig {
	return &plugin.ClientConfig{
		HandshakeConfig:  Handshake,
		Plugins:          plugins(protocol, nil),
		AllowedProtocols: []plugin.Protocol{protocol},
		Logger:           hclog.NewNullLogger(),
	}
}

// Dispense starts the plugin and connects to it.
func Dispense(client *plugin.Client) (Client, error) {
	connection, err := client.Client()
	if err != nil {
		return nil, err
	}
	dispensed, err := connection.Dispense(name)
	probe, _ := dispensed.(Client)
	return probe, err
}

func plugins(protocol plugin.Protocol, handle Handler) plugin.PluginSet {
	if protocol == plugin.ProtocolGRPC {
		return plugin.PluginSet{name: &grpcPlugin{handle: handle}}
	}
	return plugin.PluginSet{name: rpcPlugin{handle}}
}
