package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
	"github.com/contain/contain/cmd/contain/internal/policy"
	"github.com/contain/contain/internal/host/profile"
	"github.com/contain/contain/internal/sys/glob"
)

// parseFlags sets a command's flags from its policy file, if it has one, and then from args.
func parseFlags(c command, flags *pflag.FlagSet, args []string) error {
	var given []policy.Setting
	err := flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		given = append(given, policy.Setting{Flag: flag, Value: value})
		if flag.Value.Type() == "bool" { // these go first too, since --json says how to give an error
			return flags.Set(flag.Name, value)
		}
		return nil
	})
	if err != nil {
		return flagError(c, err)
	}
	switch files := valuesOf(given, "policy"); {
	case len(files) > 1:
		return fmt.Errorf("--policy was given %d times, and a command takes one", len(files))
	case len(files) == 1 && files[0] != "":
		if err := applyPolicy(flags, files[0], given); err != nil {
			return err
		}
	}
	for _, s := range given {
		if err := flags.Set(s.Flag.Name, s.Value); err != nil {
			return flagError(c, err)
		}
	}
	return nil
}

func valuesOf(settings []policy.Setting, name string) (values []string) {
	for _, s := range settings {
		if s.Flag.Name == name {
			values = append(values, s.Value)
		}
	}
	return values
}

// applyPolicy sets the flags in a file, less those that the given ones override.
func applyPolicy(flags *pflag.FlagSet, file string, given []policy.Setting) error {
	if err := checkPath(file); err != nil {
		return fmt.Errorf("--policy %q: %w", file, err)
	}
	settings, err := policy.Read(file, flags)
	if err != nil {
		return err
	}
	for _, s := range settings {
		variable, _, _ := strings.Cut(s.Value, "=")
		unset := s.Flag.Name == "env" && slices.ContainsFunc(valuesOf(given, "unset-env"), func(pattern string) bool { return matchesName(pattern, variable) })
		if unset || !policy.Repeats(s.Flag) && len(valuesOf(given, s.Flag.Name)) > 0 {
			continue
		}
		if err := s.Flag.Value.Set(s.Value); err != nil {
			return fmt.Errorf("%s:%d: %s = %.200q: %w", file, s.Line, s.Flag.Name, s.Value, err)
		}
		s.Flag.Changed = true
	}
	return nil
}

// protectPolicy keeps a workload from rewriting the rules of the next.
func protectPolicy(sandbox *contain.Sandbox, file string) {
	if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
		sandbox.DenyWrite = append(sandbox.DenyWrite, glob.Quote(file))
	}
}

func profileCommand() command {
	return command{
		name:    "profile",
		args:    "NAME",
		summary: "Print a sandbox profile as a policy, as it applies here",
		help: `
The only profile is dev. What is printed depends on the current directory.

Example:
  contain profile dev
`,
		define: func(*pflag.FlagSet) action {
			return func(args []string) (status, error) {
				if len(args) != 1 {
					return 0, errors.New("want the name of one profile, as in: contain profile dev")
				}
				settings, err := profile.Resolve(args[0], ".", os.Environ(), nil, nil)
				if err != nil {
					return 0, err
				}
				text, err := settings.Policy()
				if err == nil {
					_, err = os.Stdout.WriteString(text)
				}
				return 0, err
			}
		},
	}
}
