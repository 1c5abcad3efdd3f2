package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/overlay"
)

const diffHelp = `
An overlay holds the changes that a sandbox made under --overlay NAME, apart from
the real files. Each line is A (added), M (modified) or D (deleted), and a path. With no NAME,
the overlays are listed.

Examples:
  contain run --profile dev --overlay try -- npm run format
  contain diff --patch try
  contain apply try
`

const applyHelp = `
The overlay is then removed. Nothing is applied if a file was also changed
outside, or if a protected path was created. If apply is interrupted, run it again.
`

func diffCommand() command {
	return command{
		name: "diff", args: "[NAME]", summary: "List or print the changes in an overlay", help: diffHelp,
		define: func(flags *pflag.FlagSet) action {
			patch := flags.BoolP("patch", "p", false, "print the changes as a unified diff")
			asJSON := flags.Bool("json", false, "list them as JSON")
			return func(args []string) (status, error) {
				out := bufio.NewWriter(os.Stdout)
				err := showOverlay(out, args, *patch, *asJSON)
				return 0, errors.Join(err, out.Flush())
			}
		},
	}
}

func applyCommand() command {
	return overlayCommand("apply", "Carry an overlay's changes over to the real files", applyHelp, func(name string) error {
		changes, err := overlay.Apply(name)
		if !errors.Is(err, overlay.ErrRefused) {
			return err
		}
		var obstacles []string
		for _, c := range changes {
			if note := obstacle(c); note != "" {
				obstacles = append(obstacles, fmt.Sprintf("%q%s", c.Path, note))
			}
		}
		return fmt.Errorf("%w: %s; see: contain diff %s", err, printable.List(obstacles, len(obstacles)), name)
	})
}

func discardCommand() command {
	return overlayCommand("discard", "Drop an overlay and its changes", "\nThe real files stay as they are.\n", overlay.Discard)
}

func overlayCommand(name, summary, help string, do func(name string) error) command {
	return command{
		name: name, args: "NAME", summary: summary, help: help,
		define: func(*pflag.FlagSet) action {
			return func(args []string) (status, error) {
				if len(args) != 1 {
					return 0, errors.New("want the name of one overlay; contain diff lists them")
				}
				return 0, do(args[0])
			}
		},
	}
}

func showOverlay(out io.Writer, args []string, patch, asJSON bool) error {
	switch {
	case patch && asJSON:
		return errors.New("--patch cannot go with --json")
	case len(args) > 1, len(args) == 0 && patch:
		return errors.New("want the name of one overlay; contain diff lists them")
	case len(args) == 0:
		names, err := overlay.Names()
		if err == nil && asJSON {
			return printJSON(struct {
				Version  int      `json:"version"`
				Overlays []string `json:"overlays"`
			}{jsonVersion, append([]string{}, names...)})
		}
		for _, name := range names {
			fmt.Fprintln(out, printable.Escape(name))
		}
		return err
	case patch && term.IsTerminal(int(os.Stdout.Fd())):
		return overlay.WritePatch(escapedLines{out}, args[0])
	case patch:
		return overlay.WritePatch(out, args[0])
	}
	changes, err := overlay.Changes(args[0])
	if err != nil {
		return err
	}
	slices.SortStableFunc(changes, func(a, b overlay.Change) int { return strings.Compare(a.Path, b.Path) })
	if asJSON {
		return printJSON(struct {
			Version int              `json:"version"`
			Changes []overlay.Change `json:"changes"`
		}{jsonVersion, changes})
	}
	objects := 0
	for _, c := range changes {
		if strings.HasPrefix(c.Path, ".git/objects/") && c.Kind == overlay.Added && obstacle(c) == "" {
			objects++
			continue
		}
		if c.Dir {
			c.Path += "/"
		}
		fmt.Fprintf(out, "%s %s%s\n", strings.ToUpper(string(c.Kind[:1])), printable.Escape(c.Path), obstacle(c))
	}
	if objects > 0 {
		fmt.Fprintf(out, "A .git/objects/... (%d paths)\n", objects)
	}
	return nil
}

func obstacle(c overlay.Change) string {
	switch {
	case c.Protected:
		return " (protected)"
	case c.Conflict:
		return " (also changed outside)"
	}
	return ""
}

// escapedLines keeps a file's content from acting on a terminal. Each Write must end a line.
type escapedLines struct{ io.Writer }

func (w escapedLines) Write(text []byte) (int, error) {
	for line := range bytes.Lines(text) {
		cells := strings.Split(strings.TrimSuffix(string(line), "\n"), "\t")
		for i, cell := range cells {
			cells[i] = printable.Escape(cell)
		}
		if _, err := fmt.Fprintln(w.Writer, strings.Join(cells, "\t")); err != nil {
			return 0, err
		}
	}
	return len(text), nil
}
