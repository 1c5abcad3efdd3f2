package goplugin

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/go-plugin"

	"github.com/contain/contain"
)

// environment returns a plugin's, in which the last entry of a name counts.
// The spec is go-plugin's: the host's variables, and then those of the transport.
func environment(spec []string, cmd *contain.Cmd) ([]string, error) {
	for i, entry := range slices.Backward(spec) {
		// The transport begins with the magic cookie, whose name is the host's choice, and this.
		if i > 0 && strings.HasPrefix(entry, "PLUGIN_MIN_PORT=") {
			inherited, transport := spec[:i-1], spec[i-1:]
			if cmd.Sandbox != nil && len(inherited) > 0 { // only those that any sandbox gets
				inherited = (&contain.Cmd{Sandbox: cmd.Sandbox, Dir: cmd.Dir}).Environ()
			}
			env := slices.DeleteFunc(slices.Concat(inherited, cmd.Env), isTransportSwitch)
			return append(env, transport...), nil
		}
	}
	return nil, errors.New("cannot find go-plugin's variables in the environment that it gave")
}

// isTransportSwitch reports whether entry is a variable that go-plugin turns off
// by leaving it out. A host that is itself a plugin has its own host's.
func isTransportSwitch(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return name == "PLUGIN_CLIENT_CERT" || name == "PLUGIN_MULTIPLEX_GRPC" || name == plugin.EnvUnixSocketGroup
}

// isDevice reports whether stdin may be a terminal, which would stop a plugin
// that read it from outside the foreground group, or is closed.
func isDevice(stdin io.Reader) bool {
	file, ok := stdin.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err != nil || info.Mode()&fs.ModeCharDevice != 0
}
