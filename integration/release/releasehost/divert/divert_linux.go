// Package divert gives a Pool the supervisor of another version, which the API
// cannot: a Cmd with a Supervisor is not pooled. When the program is run again as
// a supervisor, it becomes the executable that the linker has named.
//
// It is initialised before contain's packages because its path sorts before
// theirs, and it imports no more than they do.
package divert

import (
	"os"
	"syscall"
)

var supervisor string

func init() {
	if supervisor != "" && os.Args[0] == "contain-supervisor" {
		panic(syscall.Exec(supervisor, os.Args, os.Environ()))
	}
}
