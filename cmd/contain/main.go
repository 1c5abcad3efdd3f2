// Contain runs a program and owns everything that it starts.
//
// Usage:
//
//	contain run [flags] [--] CMD [ARG...]
//
// "contain help" lists the other commands, and "contain help run" the flags.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/contain/contain/cmd/contain/internal/early"
	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/host/ready"
	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/settings"
	"github.com/contain/contain/internal/sys/signals"
)

// A command is a subcommand of contain.
type command struct {
	name    string
	args    string // what follows the flags, for the usage line
	summary string // one line, for the list of commands
	help    string // printed before the flags
	hidden  bool

	// define declares the flags, and returns the function that does the work.
	define func(flags *pflag.FlagSet) action
	// flagsFirst has flags stop at the first argument, which begins another command.
	flagsFirst bool
	// beforeFlags, if not nil, is called before they are parsed.
	beforeFlags func() error
}

// A status is how contain ends.
type status = outcome.Status

const statusFailed = outcome.Failed

// An action is given the arguments that are not flags. Its error is printed, and
// makes the status statusFailed.
type action func(args []string) (status, error)

// commands lists the subcommands, in the order of the help.
func commands() []command {
	return []command{
		runCommand(), startCommand(), upCommand(), downCommand(), execCommand(), psCommand(), treeCommand(), logsCommand(), stopCommand(), waitCommand(),
		signalCommand(), restartCommand(), attachCommand(), unitCommand(), ciCommand(),
		pauseCommand(), resumeCommand(), allowCommand(), revokeCommand(), mcpCommand(), diffCommand(), applyCommand(), discardCommand(), profileCommand(),
		gcCommand(), doctorCommand(), completionCommand(), candidatesCommand(),
		versionCommand(), helpCommand(),
	}
}

func main() {
	config.Spelling = settings.Flag
	ready.TLS = ready.InSecondProgram
	status, err := dispatch(os.Args[1:])
	if err != nil {
		complain(err.Error())
		status = statusFailed
	}
	early.Finish()
	if status < 0 && os.Getpid() != 1 { // which cannot die of its own signal
		signals.Raise(syscall.Signal(-status))
	}
	os.Exit(int(status.Code()))
}

func dispatch(args []string) (status, error) {
	if len(args) == 0 {
		printOverview(os.Stderr)
		return statusFailed, nil
	}
	name := args[0]
	switch name {
	case "-h", "--help":
		name = "help"
	case "--version":
		name = "version"
	}
	c, err := findCommand(name)
	if err == nil && c.beforeFlags != nil {
		err = c.beforeFlags()
	}
	if err != nil {
		return 0, err
	}
	flags, act := c.flags()
	switch err := flags.Parse(args[1:]); {
	case errors.Is(err, pflag.ErrHelp):
		c.printHelp(os.Stdout)
		return 0, nil
	case err != nil:
		if json := flags.Lookup("json"); json != nil && settingOf(json) != nil {
			return settingOf(json).flags.refuse(flagError(c, err))
		}
		return 0, flagError(c, err)
	}
	s, err := act(flags.Args())
	if errors.Is(err, settings.ErrNoCommand) {
		err = flagError(c, err)
	}
	return s, err
}

func findCommand(name string) (command, error) {
	all := commands()
	if i := slices.IndexFunc(all, func(c command) bool { return c.name == name }); i >= 0 {
		return all[i], nil
	}
	if strings.HasPrefix(name, "-") {
		return command{}, fmt.Errorf("a command must come before %s, as in: contain run --timeout 1m -- make", name)
	}
	var names []string
	for _, c := range all {
		if !c.hidden {
			names = append(names, c.name)
		}
	}
	if nearest := settings.Nearest(name, names); nearest != "" {
		return command{}, fmt.Errorf("unknown command %q; did you mean %q? To run a program, use: contain run -- %s", name, nearest, name)
	}
	return command{}, fmt.Errorf("unknown command %q; to run a program, use: contain run -- %s", name, name)
}

func (c command) flags() (*pflag.FlagSet, action) {
	flags := newFlags(c.name)
	flags.SetOutput(io.Discard)
	flags.SetInterspersed(!c.flagsFirst)
	flags.Usage = func() {}
	return flags, c.define(flags)
}

func flagError(c command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s %q: %w", invalid.GetFlag().Name, invalid.GetValue(), invalid.Unwrap())
	}
	return fmt.Errorf("%w; see: contain help %s", err, c.name)
}
