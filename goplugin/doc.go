// Package goplugin runs [github.com/hashicorp/go-plugin] plugins as contain
// workloads. A plugin and everything that it starts then end together: when the
// plugin exits, when its start fails, when the client is killed, and when the
// host dies. Plugins need no change, and a host needs one line:
//
//	client := plugin.NewClient(&plugin.ClientConfig{
//		HandshakeConfig: handshake,
//		Plugins:         plugins,
//		RunnerFunc:      goplugin.RunnerFunc(contain.Command("./my-plugin")),
//	})
//
// ClientConfig.SecureConfig cannot work with a runner; set the command's SHA256
// instead. Nor can another host reattach to a plugin once its own has exited.
package goplugin
