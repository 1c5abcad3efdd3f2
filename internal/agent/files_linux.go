package agent

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/printable"
)

// maxFile is the size of the largest file that can be read, or changed in part.
const maxFile = 16 << 20

// The file tools are commands in the sandbox, so that they meet exactly its rules and its overlay.
// They use the system's own programs, whatever PATH says.
const (
	scriptStart = `PATH=/usr/bin:/bin:$PATH
fail() { printf '%s\n' "$1" >&2; exit 1; }
case $1 in '~' | '~/'*) set -- "$HOME${1#?}" "$2" "$3" ;; esac
[ ! -d "$1" ] && [ "$1" = "${1%/}" ] || fail 'it names a directory'
[ ! -e "$1" ] || [ -f "$1" ] || fail 'it is not a regular file, or the sandbox hides it'
`
	readScript = scriptStart + `exec head -c "$2" -- "$1"`

	// The copy carries the file's mode. The size shows that no content was lost on its way in.
	writeScript = scriptStart + `set -e
mkdir -p -- "$(dirname -- "$1")"
file=$(readlink -f -- "$1" && echo .); file=${file%??}; draft=${file%/*}/.$3
[ ! -e "$file" ] || [ -w "$file" ] || fail 'it is read-only, or the sandbox protects it'
trap 'rm -f -- "$draft"' EXIT; trap 'exit 1' TERM
[ ! -e "$file" ] || cp -p -- "$file" "$draft"
cat >"$draft"
[ "$(wc -c <"$draft")" -eq "$2" ] || fail 'not all of the content arrived'
mv -f -- "$draft" "$file"`
)

type readArgs struct {
	Path           string `json:"path" jsonschema:"absolute, or relative to the workspace"`
	StartLine      *int   `json:"start_line,omitempty" jsonschema:"the first line to return; default 1"`
	LineCount      *int   `json:"line_count,omitempty" jsonschema:"how many lines to return; by default all that fit"`
	MaxOutputBytes *int   `json:"max_output_bytes,omitempty" jsonschema:"default 32768, at most 1048576"`
}

type readResult struct {
	Content    string   `json:"content" jsonschema:"whole lines, exactly as they are in the file"`
	TotalLines int      `json:"total_lines" jsonschema:"of the whole file"`
	NextLine   int      `json:"next_line,omitempty" jsonschema:"the start_line at which to go on, if lines remain"`
	Notes      []string `json:"notes" jsonschema:"as for run"`
}

type writeArgs struct {
	Path      string `json:"path" jsonschema:"absolute, or relative to the workspace; missing directories are made"`
	Content   string `json:"content" jsonschema:"the text of the whole file, or of the lines to replace"`
	StartLine *int   `json:"start_line,omitempty" jsonschema:"replace only some lines, from this one; the first is 1. Needs line_count"`
	LineCount *int   `json:"line_count,omitempty" jsonschema:"how many lines to replace; 0 inserts before start_line"`
}

type writeResult struct {
	Size  int      `json:"size" jsonschema:"of the file, in bytes"`
	Notes []string `json:"notes" jsonschema:"as for run"`
}

func (s *session) readFile(ctx context.Context, _ *mcp.CallToolRequest, args readArgs) (*mcp.CallToolResult, *readResult, error) {
	limit, err := outputLimit(args.MaxOutputBytes)
	if err != nil {
		return nil, nil, err
	}
	text, notes, err := s.readText(ctx, args.Path)
	if err != nil {
		return nil, nil, err
	}
	lines := slices.Collect(strings.Lines(text))
	first, end, err := lineRange(args.StartLine, args.LineCount, len(lines))
	if err != nil {
		return nil, nil, err
	}
	next := first
	for room := limit; next < min(end, len(lines)) && len(lines[next]) <= room; next++ {
		room -= len(lines[next])
	}
	r := &readResult{Content: strings.Join(lines[first:next], ""), TotalLines: len(lines)}
	if next < len(lines) {
		if next == first && first < end {
			return nil, nil, fmt.Errorf("line %d is too large: it has %d bytes, and max_output_bytes is %d", first+1, len(lines[first]), limit)
		}
		r.NextLine = next + 1
		notes = append(notes, fmt.Sprintf("The file has %d lines, and goes on at start_line %d.", len(lines), r.NextLine))
	}
	r.Notes = s.withNews(notes)
	return annotated(r.Content, r.Notes), r, nil
}

func (s *session) writeFile(ctx context.Context, _ *mcp.CallToolRequest, args writeArgs) (*mcp.CallToolResult, *writeResult, error) {
	s.writing.Lock() // a model may ask for two changes to one file at once
	defer s.writing.Unlock()
	content, notes := args.Content, []string(nil)
	if (args.StartLine == nil) != (args.LineCount == nil) {
		return nil, nil, errors.New("start_line and line_count go together")
	} else if args.StartLine != nil {
		old, told, err := s.readText(ctx, args.Path)
		if err == nil {
			content, err = replaceLines(old, args)
		}
		if notes = told; err != nil {
			return nil, nil, err
		}
	}
	_, told, err := s.script(ctx, writeScript, content, args.Path, strconv.Itoa(len(content)), "contain-"+rand.Text())
	if err != nil {
		return nil, nil, fmt.Errorf("cannot write %s: %w", printable.Escape(args.Path), err)
	}
	r := &writeResult{Size: len(content), Notes: s.withNews(append(notes, told...))}
	return annotated(fmt.Sprintf("The file now has %d bytes.", r.Size), r.Notes), r, nil
}

// replaceLines never joins two lines into one: where a newline is missing, it adds the kind that the file has.
func replaceLines(old string, args writeArgs) (string, error) {
	lines := slices.Collect(strings.Lines(old))
	first, end, err := lineRange(args.StartLine, args.LineCount, len(lines))
	if err != nil {
		return "", err
	} else if end > len(lines) {
		return "", fmt.Errorf("the range ends at line %d, and the file has %d", end, len(lines))
	}
	newline := "\n"
	if len(lines) > 0 && strings.HasSuffix(lines[0], "\r\n") {
		newline = "\r\n"
	}
	var text string
	for _, part := range []string{strings.Join(lines[:first], ""), args.Content, strings.Join(lines[end:], "")} {
		if part != "" && text != "" && !strings.HasSuffix(text, "\n") {
			text += newline
		}
		text += part
	}
	return text, nil
}

// lineRange returns indexes from 0. The end may lie past the last of total lines.
func lineRange(start, count *int, total int) (first, end int, err error) {
	first, n := *cmp.Or(start, new(1))-1, *cmp.Or(count, &total)
	switch {
	case first < 0 || first > total:
		return 0, 0, fmt.Errorf("start_line is %d, and the file has lines 1 to %d", first+1, total)
	case n < 0:
		return 0, 0, fmt.Errorf("line_count is %d, and cannot be negative", n)
	}
	return first, first + min(n, maxFile), nil
}

func (s *session) readText(ctx context.Context, path string) (string, []string, error) {
	data, notes, err := s.script(ctx, readScript, "", path, strconv.Itoa(maxFile+1))
	switch {
	case err != nil:
	case bytes.IndexByte(data, 0) >= 0:
		err = errors.New("it is binary; examine it with run")
	case len(data) > maxFile:
		err = errors.New("it is too large, at over 16 MiB; examine it with run")
	case !utf8.Valid(data):
		err = errors.New("it is binary, or its text is not UTF-8; examine it with run")
	default:
		return string(data), notes, nil
	}
	return "", nil, fmt.Errorf("cannot read %s: %w", printable.Escape(path), err)
}

// script runs a file tool's script on a path, and returns what it printed and what the sandbox has to say.
func (s *session) script(ctx context.Context, script, input, path string, args ...string) ([]byte, []string, error) {
	switch path {
	case "":
		return nil, nil, errors.New("path is empty")
	case "-": // which programs take for their input
		path = "./-"
	}
	if err := cmp.Or(s.jobEnd(), checkText("path", path)); err != nil {
		return nil, nil, err
	}
	var stdout, stderr bytes.Buffer
	cmd := contain.CommandContext(ctx, "/bin/sh", append([]string{"-c", script, "sh", path}, args...)...)
	cmd.Job, cmd.Stdin, cmd.Stdout, cmd.Stderr = s.job, strings.NewReader(input), &stdout, &stderr
	err := cmd.Run()
	var notes []string
	if cmd.Result != nil {
		notes = s.notesOn(cmd.Result.Sandbox)
	}
	if err != nil {
		said := printable.Tail(stderr.Bytes(), 400)
		if at := strings.LastIndex(said, ": "); at >= 0 { // the rest names a program, or the draft
			said = said[at+2:]
		}
		return nil, nil, errors.New(strings.Join(append([]string{cmp.Or(said, unprefixed(err)) + "."}, notes...), " "))
	}
	return stdout.Bytes(), notes, nil
}
