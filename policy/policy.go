// Package policy gives a [contain.Cmd] the settings in a policy: a file of TOML
// whose keys are the flags of "contain start".
//
//	cmd := contain.Command("make", "test")
//	if err := policy.Apply(cmd, "policy.toml"); err != nil {
//		return err
//	}
//	err := cmd.Run()
//
// It is a package of its own so that other programs need not link the table of settings.
package policy

import (
	"os"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sandbox/profile"
	"github.com/contain/contain/internal/settings"
)

// Apply reads the policy in the named file into cmd, as --policy does. A key replaces
// what cmd has, or adds to its list. Unless the policy says sandbox = false, cmd gets a
// sandbox, which cannot write the file. A key that only the command can honour, such
// as json or lease-fd, is an error. After an error, cmd must not be run.
func Apply(cmd *contain.Cmd, name string) error {
	file := settings.Value{Setting: settings.Find(settings.Table(), "policy"), Text: name}
	_, err := settings.Apply(cmd, settings.Library, []settings.Value{file})
	return err
}

// Profile returns the text of a policy with what the named profile opens and protects
// in dir, as "contain profile" prints it. To use a profile, set [contain.Sandbox.Profile].
func Profile(name, dir string) (string, error) {
	found, err := profile.Resolve(name, dir, os.Environ(), nil, nil, profile.Means{})
	if err != nil {
		return "", err
	}
	return found.Policy()
}
