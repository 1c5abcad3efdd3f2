package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
)

// An environment is the changes that flags make to the caller's variables.
type environment struct {
	user  string
	clear bool
	unset []string // patterns
	set   []string // NAME=VALUE, or a bare NAME for the caller's value
}

func (w *workload) defineEnvironment() {
	e := &w.environment
	define(w.flags, &w.cmd.Dir, parseDirectory, "chdir", "run the command in `DIR`")
	define(w.flags, &e.user, nonEmpty("a user's name or number"), "user", "run the command as `USER`, with that user's groups and home; needs root")
	// These are checked after parsing, because a parser's error quotes the whole argument.
	w.flags.StringArrayVar(&e.set, "env", nil, "set a variable with `NAME[=VALUE]`; a bare name passes the caller's value; may be repeated")
	w.flags.StringArrayVar(&e.unset, "unset-env", nil, "remove the variables whose names match `GLOB`; may be repeated")
	w.flags.BoolVar(&e.clear, "clear-env", false, "start with no variables but those of --env and --user")
	w.checks = append(w.checks, func() error {
		if err := e.check(); err != nil {
			return err
		}
		if e.clear {
			w.cmd.Env = []string{}
		}
		if e.user != "" {
			if err := w.cmd.SetUser(e.user); err != nil {
				return err
			}
		}
		if len(e.unset)+len(e.set) > 0 {
			w.cmd.Env = e.apply(w.cmd.Environ())
		}
		if w.cmd.Job != "" || len(w.cmd.Args) == 0 { // a job looks for it inside
			return nil
		}
		return findProgram(w.cmd)
	})
}

// check never quotes what follows an equals sign, which may be a secret.
func (e *environment) check() error {
	for _, entry := range e.set {
		switch name, _, assigned := strings.Cut(entry, "="); {
		case name == "":
			return errors.New("--env: want NAME or NAME=VALUE, and the name is empty")
		case !assigned && strings.ContainsAny(name, "*?["):
			return errors.New("--env: want NAME or NAME=VALUE, and a name cannot be a pattern")
		}
	}
	for _, pattern := range e.unset {
		if name, _, assigned := strings.Cut(pattern, "="); assigned {
			return fmt.Errorf("--unset-env %q: want a name or a pattern, with no value", name+"=...")
		}
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			return fmt.Errorf("--unset-env %q: want a name, or a pattern such as 'AWS_*'", pattern)
		}
	}
	return nil
}

// apply removes and then sets, so that the order of the flags does not matter.
// The result is not nil, which to a Cmd would mean the caller's variables.
func (e *environment) apply(inherited []string) []string {
	env := []string{}
	for _, entry := range inherited {
		name, _, _ := strings.Cut(entry, "=")
		if !slices.ContainsFunc(e.unset, func(pattern string) bool { return matchesName(pattern, name) }) {
			env = append(env, entry)
		}
	}
	for _, entry := range e.set {
		if strings.Contains(entry, "=") {
			env = append(env, entry)
		} else if value, ok := os.LookupEnv(entry); ok {
			env = append(env, entry+"="+value)
		}
	}
	return env
}

func matchesName(pattern, name string) bool {
	if runtime.GOOS == "windows" {
		pattern, name = strings.ToUpper(pattern), strings.ToUpper(name)
	}
	// To path.Match a slash is special, and no name can hold a NUL.
	matched, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00")) // check has seen the pattern
	return matched
}

// parseDirectory refuses what cannot be entered, for which the launch would blame the program.
func parseDirectory(text string) (string, error) {
	dir, err := parsePath(text)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(dir + "/.") // the dot takes permission to enter
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return "", failed.Err
	} else if err == nil && !info.IsDir() {
		return "", errors.New("not a directory")
	}
	return dir, err
}
