// Package second finds contain's second program, which has all that needs net/http,
// TLS or the MCP SDK. Linked into the first, those would slow the start of every run.
//
// Its first argument names a role. To add one, declare it here and give it a row in
// the table in cmd/contain-mcp/main.go.
package second

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sys/remedy"
)

// Name is the second program's name.
const Name = "contain-mcp"

// The roles.
const (
	MCP   = "mcp"   // serve the Model Context Protocol for the job that the argument names
	Probe = "probe" // make one readiness request over TLS

	Authority = "authority" // make a sandbox's certificate authority
	Gateway   = "gateway"   // be the gateway of a sandbox whose requests are read
)

// Find returns the path of the second program, which lies beside this one. It does not
// search PATH, on which a workspace can have a say.
func Find() (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self) // which only Linux has done already
	}
	if err != nil {
		return "", fmt.Errorf("find %s: %w", Name, err)
	}
	path := filepath.Join(filepath.Dir(self), Name)
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	if _, err := os.Stat(path); err != nil {
		return "", remedy.For(fmt.Errorf("%s is not installed", path), `make install, the packages and "go install ./cmd/..." put it beside contain`)
	}
	return path, nil
}

// Environ returns the environment for the second program. It lacks the variables that
// tune Go's runtime, which are meant for the workload.
func Environ() []string {
	return config.Variables{Unset: []string{"GODEBUG", "GOGC", "GOMEMLIMIT", "GOTRACEBACK"}}.Apply(os.Environ())
}
