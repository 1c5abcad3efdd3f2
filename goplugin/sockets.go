package goplugin

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/hashicorp/go-plugin"

	"github.com/contain/contain"
)

// sockets puts every socket of a plugin and its host into the workload's
// temporary directory. go-plugin has made a directory for them, but leaves that
// behind if the host dies. It listens there for the broker whatever we tell the
// plugin, so its directory becomes a link to ours.
type sockets struct {
	hostDir   string // go-plugin's
	pluginDir string // the workload's
}

func (s *sockets) planSockets(cmd *contain.Cmd) error {
	cmd.TempDirEnv = append(slices.Clip(cmd.TempDirEnv), plugin.EnvUnixSocketDir)
	if cmd.Sandbox != nil {
		sandbox := *cmd.Sandbox // other commands may share it
		sandbox.ListenUnix = true
		cmd.Sandbox = &sandbox
	}
	if runtime.GOOS == "windows" { // where go-plugin uses TCP, and a link takes a privilege
		return os.Remove(s.hostDir)
	}
	cmd.TempDirLink = s.hostDir
	return nil
}

// locateSockets finds the directory of a workload that has started.
func (s *sockets) locateSockets() { s.pluginDir, _ = os.Readlink(s.hostDir) } // none if it has ended too

// discardSockets removes go-plugin's directory, if no workload took it over.
func (s *sockets) discardSockets() { os.Remove(s.hostDir) }

// HostToPlugin gives a host's socket the path that a sandbox lets the plugin see.
func (s *sockets) HostToPlugin(network, address string) (pluginNetwork, pluginAddress string, err error) {
	if network == "unix" && s.pluginDir != "" && filepath.Dir(address) == filepath.Clean(s.hostDir) {
		address = filepath.Join(s.pluginDir, filepath.Base(address))
	}
	return network, address, nil
}

// PluginToHost changes nothing: a plugin's paths are the host's.
func (*sockets) PluginToHost(network, address string) (hostNetwork, hostAddress string, err error) {
	return network, address, nil
}
