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
the real files. Each line is A (added), M (modified), D (deleted) or S (skipped), and
a path. With no NAME, the overlays are listed.

Examples:
  contain run --profile dev --overlay try -- npm run format
  contain diff --patch try
  contain apply try
`

const applyHelp = `
The overlay is then removed. Nothing is applied if a file was also changed
outside, or if a protected path was created. If apply is interrupted, run it again
to finish, or run discard to roll back.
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

const discardHelp = `
The real files stay as they are, except that an interrupted apply is rolled back.
`

var errOneOverlay = errors.New("want the name of one overlay; contain diff lists them")

func applyCommand() command {
	return command{
		name: "apply", args: "NAME", summary: "Carry an overlay's changes over to the real files", help: applyHelp,
		define: func(flags *pflag.FlagSet) action {
			incomplete := flags.Bool("incomplete", false, "apply it even if a power cut may have left it incomplete")
			return func(args []string) (status, error) {
				if len(args) != 1 {
					return 0, errOneOverlay
				}
				if *incomplete {
					if err := overlay.Accept(args[0]); err != nil {
						return 0, err
					}
				}
				return 0, applyOverlay(args[0])
			}
		},
	}
}

func applyOverlay(name string) error {
	changes, err := overlay.Apply(name)
	var obstacles []string
	for _, c := range changes {
		if note := obstacle(c); note != "" {
			obstacles = append(obstacles, fmt.Sprintf("%q%s", c.Path, note))
		}
		if err == nil && c.Note != "" {
			fmt.Fprintf(os.Stderr, "contain: %q: %s\n", c.Path, c.Note)
		}
	}
	switch {
	case errors.Is(err, overlay.ErrIncomplete):
		return fmt.Errorf("%w; review it, and then: contain apply --incomplete %s", err, name)
	case err == overlay.ErrRefused: //nolint:errorlint // a wrapped one names its cause
		return fmt.Errorf("%w: %s; see: contain diff %s", err, printable.List(obstacles, len(obstacles)), name)
	}
	return err
}

func discardCommand() command {
	return command{
		name: "discard", args: "NAME", summary: "Drop an overlay and its changes", help: discardHelp,
		define: func(*pflag.FlagSet) action {
			return func(args []string) (status, error) {
				if len(args) != 1 {
					return 0, errOneOverlay
				}
				return 0, overlay.Discard(args[0])
			}
		},
	}
}

func showOverlay(out io.Writer, args []string, patch, asJSON bool) error {
	switch {
	case patch && asJSON:
		return errors.New("--patch cannot go with --json")
	case len(args) > 1, len(args) == 0 && patch:
		return errOneOverlay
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
	}
	if err := overlay.Check(args[0]); errors.Is(err, overlay.ErrIncomplete) {
		fmt.Fprintf(os.Stderr, "contain: %v\n", err)
	}
	switch {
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
		remarks := obstacle(c)
		if c.Note != "" {
			remarks += " (" + c.Note + ")"
		}
		fmt.Fprintf(out, "%s %s%s\n", strings.ToUpper(string(c.Kind[:1])), printable.Escape(c.Path), remarks)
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
