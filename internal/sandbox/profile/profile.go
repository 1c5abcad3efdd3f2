// Package profile turns the name of a profile into a sandbox's settings for one
// workspace. The fixed part is data; the repository, the toolchains and the caches
// are found by reading files. No program is run for it, since the workload could
// have written that program.
package profile

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"github.com/contain/contain/internal/wire"
)

// Dev is the name of the profile for work in a repository.
const Dev = "dev"

//go:embed dev.toml
var devText string

// data is the fixed part of a profile, under the names of the flags.
type data struct {
	Env []string `toml:"env"`
}

var loaded struct {
	sync.Once
	data
}

func dev() *data {
	loaded.Do(func() {
		if err := toml.Unmarshal([]byte(devText), &loaded.data); err != nil {
			panic(err) // it is part of the program
		}
	})
	return &loaded.data
}

// Names lists the profiles.
func Names() []string { return []string{Dev} }

// Check refuses a name that is no profile's.
func Check(name string) error {
	if name != Dev {
		return fmt.Errorf("there is no profile %q; the only one is %s", name, Dev)
	}
	return nil
}

// Passed lists the variables that the profile takes from the caller.
func Passed() []string {
	return slices.DeleteFunc(slices.Clone(dev().Env), func(entry string) bool { return strings.Contains(entry, "=") })
}

// Settings are a profile as it applies to one workspace. Their paths are absolute.
type Settings struct {
	Workspace       string
	Read            []string     // which may not exist
	Write           []string     // besides the workspace
	Cache           string       // writable too, and no part of the repository; may be empty
	DenyWrite, Hide []string     // patterns
	Env             []string     // NAME=VALUE, unless the workload is given another value
	Path            string       // a directory for the end of PATH; may be empty
	Search          []string     // those of Read that may be parts of a project, with secrets to hide
	Copies          []wire.Cover // a toolchain's own settings, without their secrets
	Home            *Home        // nil where Cache stands in for it
	Warnings        []string
}

// Means are what a sandbox has to work with.
type Means struct {
	Mounts bool // its home directory can be replaced by a private one
}

// A Home is what a workspace's sandboxes have in place of the user's own directories.
type Home struct {
	Dir     string   // where they keep it, free of symbolic links
	Private []Kept   // directories that are the sandbox's own; their paths are free of symbolic links
	Caches  []Kept   // directories that are the user's, under a layer that takes the sandbox's changes
	Indexes []string // files and trees in those, of which the newer copy counts
	Places  []string // where tools keep their files; they may not exist
}

// Kept is a directory whose changes are kept under a name in a [Home].
type Kept struct{ Path, Name string }
