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

const overviewEnd = `
A workload is a command together with every process that it starts.

Examples:
  contain run --timeout 10m -- npm test
  contain start --name web --ready-port 3000 -- npm run dev
  contain run --profile dev -- make test
  contain help run
`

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
	fmt.Fprint(w, overviewEnd)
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
	printFlags(w, flags)
}

// fitHelp fills the paragraphs of a help text to helpWidth. An indented line stays
// as it is, unless it is too long: then an example goes on after a backslash.
func fitHelp(text string) string {
	var lines []string
	joins := false
	for line := range strings.SplitSeq(text, "\n") {
		prose := line != "" && line[0] != ' '
		if prose && joins {
			lines[len(lines)-1] += " " + line
		} else {
			lines = append(lines, line)
		}
		joins = prose
	}
	var out strings.Builder
	for _, line := range lines {
		indent, end := "", "\n"
		if strings.HasPrefix(line, "  contain ") {
			indent, end = "    ", " \\\n"
		} else if strings.HasPrefix(line, " ") {
			indent = "       "
		}
		for len(line) > helpWidth {
			at := strings.LastIndexByte(line[:helpWidth+2-len(end)], ' ')
			if at <= len(indent) {
				break
			}
			out.WriteString(line[:at] + end)
			line = indent + line[at+1:]
		}
		out.WriteString(line + "\n")
	}
	return out.String()
}

// printFlags prints a command's own flags, and then its settings under their headings.
func printFlags(w io.Writer, flags *pflag.FlagSet) {
	headings, sets := []string{""}, map[string]*pflag.FlagSet{"": {}}
	flags.VisitAll(func(flag *pflag.Flag) {
		heading, shown := "", *flag
		if s := settingOf(flag); s != nil {
			heading, shown.Usage = s.Heading, usageOf(flag)
		}
		if sets[heading] == nil {
			headings, sets[heading] = append(headings, heading), &pflag.FlagSet{}
		}
		sets[heading].AddFlag(&shown)
	})
	for _, heading := range headings {
		title := heading + " flags"
		if heading == "" {
			title = "Flags"
		}
		if set := sets[heading]; set.HasAvailableFlags() {
			fmt.Fprintf(w, "\n%s:\n%s", title, set.FlagUsagesWrapped(helpWidth))
		}
	}
}
