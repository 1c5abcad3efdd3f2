package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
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
a path; or C, and a new commit. What Git ignores is summed up, unless a PATH names it.
The sandbox may still be running. With no NAME, the overlays are listed.

Examples:
  contain run --profile dev --overlay try -- npm run format
  contain diff --patch try
  contain apply try src
`

const applyHelp = `
Edits made outside are merged with the overlay's. Nothing is applied if the two
conflict, or if a protected path was created. The overlay is then removed, unless a
PATH is given or its sandbox is still running. If apply is interrupted, run it again
to finish, or run discard to roll back.
`

func diffCommand() command {
	return command{
		name: "diff", args: "[NAME [PATH...]]", summary: "List or print the changes in an overlay", help: diffHelp,
		define: func(flags *pflag.FlagSet) action {
			all := flags.Bool("all", false, "show what Git ignores too, and Git's own records")
			patch := flags.BoolP("patch", "p", false, "print the changes as a unified diff")
			asJSON := flags.Bool("json", false, "list them as JSON")
			return func(args []string) (status, error) {
				out := bufio.NewWriter(os.Stdout)
				err := showOverlay(out, args, *patch, *asJSON, *all)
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
		name: "apply", args: "NAME [PATH...]", summary: "Carry an overlay's changes over to the real files", help: applyHelp,
		define: func(flags *pflag.FlagSet) action {
			incomplete := flags.Bool("incomplete", false, "apply it even if a power cut may have left it incomplete")
			return func(args []string) (status, error) {
				if len(args) == 0 {
					return 0, errOneOverlay
				}
				if *incomplete {
					if err := overlay.Accept(args[0]); err != nil {
						return 0, err
					}
				}
				return 0, applyOverlay(args[0], args[1:])
			}
		},
	}
}

// fromHere has paths start from the working directory, as Git's do, if that is in an overlay's workspace.
func fromHere(name string, paths []string) ([]string, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	workspace, err := overlay.Workspace(name)
	if err != nil {
		return nil, err
	}
	here, _ := os.Getwd()
	if here, _ = filepath.EvalSymlinks(here); !within(here, workspace) {
		here = workspace
	}
	for i, path := range paths {
		if path != "" && !filepath.IsAbs(path) {
			paths[i] = filepath.Join(here, path)
		}
	}
	return paths, nil
}

func within(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

func applyOverlay(name string, paths []string) error {
	paths, err := fromHere(name, paths)
	if err != nil {
		return err
	}
	changes, err := overlay.Apply(name, paths...)
	var obstacles []string
	for _, c := range changes {
		if note := obstacle(c); note != "" {
			obstacles = append(obstacles, fmt.Sprintf("%q%s", c.Path, note))
		}
		switch {
		case c.Sides != "" && c.Conflict:
			fmt.Fprintf(escapedLines{os.Stderr}, "contain: %q:\n%s", c.Path, c.Sides)
		case err == nil && c.Note != "":
			fmt.Fprintf(os.Stderr, "contain: %q: %s\n", c.Path, c.Note)
		case err == nil && c.Merged && !isGitRecord(c.Path):
			fmt.Fprintf(os.Stderr, "contain: %q: merged with the edits made outside\n", c.Path)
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

func showOverlay(out io.Writer, args []string, patch, asJSON, all bool) error {
	switch {
	case patch && asJSON:
		return errors.New("--patch cannot go with --json")
	case len(args) == 0 && patch:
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
	paths, err := fromHere(args[0], args[1:])
	if err != nil {
		return err
	}
	review, err := overlay.Inspect(args[0], paths...)
	if err != nil {
		return err
	}
	slices.SortStableFunc(review.Changes, func(a, b overlay.Change) int { return strings.Compare(a.Path, b.Path) })
	if asJSON {
		return printJSON(struct {
			Version int `json:"version"`
			*overlay.Review
		}{jsonVersion, review})
	}
	shown, summary := review.Changes, []string(nil)
	if !all {
		shown, summary = sumUp(review, paths)
	}
	for _, c := range review.Commits {
		ref := strings.TrimPrefix(c.Ref, "refs/heads/")
		if c.GitDir != ".git" {
			ref += " in " + c.GitDir
		}
		summary = append(summary, fmt.Sprintf("C %.10s %s (%s)", c.ID, c.Subject, ref))
	}
	if patch {
		return printPatch(out, args[0], shown, summary)
	}
	for _, c := range shown {
		fmt.Fprintln(out, printable.Escape(describeChange(c)))
	}
	for _, line := range summary {
		fmt.Fprintln(out, printable.Escape(line))
	}
	return nil
}

func letter(kind overlay.Kind) string { return strings.ToUpper(string(kind[:1])) }

func describeChange(c overlay.Change) string {
	line := letter(c.Kind) + " " + c.Path
	if c.Dir {
		line += "/"
	}
	line += obstacle(c)
	if c.Merged {
		line += " (merges with edits outside)"
	}
	if c.Obeyed && !c.Protected {
		line += " (tools outside obey it)"
	}
	if c.Ignored != "" {
		line += " (ignored by Git)"
	}
	if c.Note != "" {
		line += " (" + c.Note + ")"
	}
	return line
}

// isGitRecord reports whether a path is in a Git directory.
func isGitRecord(path string) bool { return strings.Contains("/"+path, "/.git/") }

// sumUp returns the changes that are worth a line each, and a line for each group of the others.
func sumUp(review *overlay.Review, named []string) (shown []overlay.Change, summary []string) {
	const (
		fewFiles  = 10
		scattered = "..."
	)
	loose := 0
	for _, c := range review.Changes {
		if c.Ignored == c.Path && !c.Dir {
			loose++
		}
	}
	groups := map[string][]overlay.Change{}
	for _, c := range review.Changes {
		root, inGit := c.Ignored, ""
		if above, rest, ok := strings.Cut("/"+c.Path, "/.git/"); ok && root == "" {
			root, inGit = (above + "/.git")[1:], rest
		}
		switch {
		case root == "", obstacle(c) != "", c.Obeyed, c.Note != "",
			!c.Dir && (inGit == "HEAD" || inGit == "packed-refs" || within(inGit, "refs")),
			slices.ContainsFunc(named, func(path string) bool { return within(path, review.Workspace+"/"+root) }),
			root == c.Path && !c.Dir && loose <= fewFiles:
			shown = append(shown, c)
		case root == c.Path && !c.Dir:
			groups[scattered] = append(groups[scattered], c)
		default:
			groups[root+"/..."] = append(groups[root+"/..."], c)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		group := groups[name]
		kind, what := group[0].Kind, "Git's own records"
		if slices.ContainsFunc(group, func(c overlay.Change) bool { return c.Kind != kind }) {
			kind = overlay.Modified
		}
		if group[0].Ignored != "" {
			what = "ignored by Git"
		}
		count := fmt.Sprint(len(group), " paths")
		if len(group) == 1 {
			count = "1 path"
		}
		summary = append(summary, fmt.Sprintf("%s %s (%s, %s)", letter(kind), name, count, what))
	}
	return shown, summary
}

// printPatch begins with comments on what a patch cannot show. Tools that apply one pass over those.
func printPatch(out io.Writer, name string, shown []overlay.Change, summary []string) error {
	var files []string
	for _, c := range shown {
		if obstacle(c) != "" || c.Merged || c.Obeyed || c.Note != "" {
			fmt.Fprintln(out, "#", printable.Escape(describeChange(c)))
		}
		for line := range strings.Lines(c.Sides) {
			fmt.Fprint(escapedLines{out}, "#   "+line)
		}
		if !c.Dir || c.Kind == overlay.Modified { // which may have been a file
			files = append(files, c.Path)
		}
	}
	for _, line := range summary {
		fmt.Fprintln(out, "#", printable.Escape(line))
	}
	if len(files) == 0 {
		return nil
	} else if term.IsTerminal(int(os.Stdout.Fd())) {
		out = escapedLines{out}
	}
	return overlay.WritePatch(out, name, files...)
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
