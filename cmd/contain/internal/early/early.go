// Package early gives the supervisor of "contain run" a head start. It imports
// so little that its init function runs before nearly all others.
package early

import (
	"os"

	"github.com/contain/contain/internal/helper/headstart"
)

func init() {
	if len(os.Args) > 2 && os.Args[1] == "run" {
		headstart.Begin()
	}
}

// Finish must be called before the command exits.
func Finish() { headstart.Discard() }
