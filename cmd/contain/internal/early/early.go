// Package early is what the command must do first, such as giving the supervisor
// of "contain run" a head start. It imports so little that its init function runs before nearly all others.
package early

import (
	"os"

	"github.com/contain/contain/internal/helper/headstart"
)

func init() {
	if len(os.Args) > 1 { // a helper has no arguments, nor those variables
		leaveRuntimeSettings()
	}
	if len(os.Args) > 2 && os.Args[1] == "run" {
		headstart.Begin()
	}
}

// Finish must be called before the command exits.
func Finish() { headstart.Discard() }
