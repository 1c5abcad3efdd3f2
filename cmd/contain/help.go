package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

const helpWidth = 80

func helpCommand() command {
	return command{
		name:    "help",
		args:    "[COMMAND]",
		summary: "Explain a command",
		define:  func(*pflag.FlagSet) action { return help },
	}
}

func help(args []string) (status, error) {
	switch len(args) {
	case 0:
		printOverview(os.Stdout)
		return 0, nil
	case 1:
		c, err := findCommand(args[0])
		if err == nil {
			c.printHelp(os.Stdout)
		}
		return 0, err
	default:
		return 0, errors.New("help takes one command")
	}
}

func printOverview(w io.Writer) {
	fmt.Fprint(w, "contain runs a program and owns everything that it starts.\n\nUsage: contain COMMAND [flags] [ARG...]\n\nCommands:\n")
	for _, c := range commands() {
		if !c.hidden {
			fmt.Fprintf(w, "  %-11s %s\n", c.name, c.summary)
		}
	}
	fmt.Fprint(w, "\nExample:\n  contain run --timeout 10m -- npm test\n")
}

func (c command) printHelp(w io.Writer) {
	flags, _ := c.flags()
	usage := []string{"Usage: contain", c.name}
	if flags.HasAvailableFlags() {
		usage = append(usage, "[flags]")
	}
	fmt.Fprintf(w, "%s\n\n%s.\n", strings.TrimSpace(strings.Join(append(usage, c.args), " ")), c.summary)
	if c.help != "" {
		fmt.Fprintf(w, "\n%s", fitHelp(strings.TrimSpace(c.help)))
	}
	if flags.HasAvailableFlags() {
		fmt.Fprintf(w, "\nFlags:\n%s", flags.FlagUsagesWrapped(helpWidth))
	}
}
