package main

import (
	"cmp"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/host/resources"
	"github.com/contain/contain/internal/sys/relay"
	"github.com/contain/contain/report"
)

// defaultMaxOutput is how much of each stream --json keeps.
const defaultMaxOutput = 1 << 20

// An output is what becomes of a command's streams under --json and --max-output.
type output struct {
	flags          *pflag.FlagSet
	asJSON         bool
	limit          int64
	stdout, stderr *capped // nil unless they are collected
}

func defineOutput(flags *pflag.FlagSet) *output {
	o := &output{flags: flags}
	flags.BoolVar(&o.asJSON, "json", false, "collect the command's output, and print it with the report as one JSON object")
	define(flags, &o.limit, parseMaxOutput, "max-output", "keep only the beginning and the end of each stream, `SIZE` in all (default 1M with --json)")
	return o
}

func parseMaxOutput(text string) (int64, error) {
	const most = 1 << 30 // it is held in memory
	size, err := resources.ParseSize(text)
	if err == nil && size > most {
		return 0, errors.New("at most 1G can be kept")
	}
	return size, err
}

// around returns act, which runs cmd, with the output collected before and printed after.
func (o *output) around(cmd *contain.Cmd, act action) action {
	return func(args []string) (status, error) {
		o.collect(cmd)
		s, err := act(args)
		if err != nil {
			printRefusal(o.flags, err)
			return s, err
		}
		return s, o.print(cmd.Result)
	}
}

// printRefusal gives a caller that expects an object one for a command that never ran.
func printRefusal(flags *pflag.FlagSet, err error) {
	if asJSON, _ := flags.GetBool("json"); asJSON && flags.Lookup("max-output") != nil {
		result := &contain.Result{Version: report.Version, Reason: report.StartFailed, Error: new(err.Error())}
		_ = printJSON(newRunObject(result, nil, nil)) // err is the one to tell
	}
}

// collect redirects the command's streams, if that was asked for.
func (o *output) collect(cmd *contain.Cmd) {
	switch limit := int(cmp.Or(o.limit, defaultMaxOutput)); {
	case o.asJSON:
		o.stdout, o.stderr = &capped{Capture: contain.NewCapture(limit)}, &capped{Capture: contain.NewCapture(limit)}
		cmd.Stdout, cmd.Stderr = o.stdout.Capture, o.stderr.Capture
	case o.limit > 0:
		// A reader that leaves must end the command, as it would with no limit, and not contain.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		o.stdout = &capped{Capture: contain.NewCapture(limit), to: os.Stdout, room: limit / 2}
		o.stderr = &capped{Capture: contain.NewCapture(limit), to: os.Stderr, room: limit / 2}
		cmd.Stdout, cmd.Stderr = o.stdout, o.stderr
	}
}

// print writes what is still owed once the command has that result.
func (o *output) print(result *contain.Result) error {
	if o.asJSON {
		return printJSON(newRunObject(result, o.stdout, o.stderr))
	}
	if o.stdout == nil || result.OutputTruncated { // a reader has stalled, and would hold contain up again
		return nil
	}
	return cmp.Or(o.stdout.finish(), o.stderr.finish())
}

// A capped stream passes its beginning on at once, if it has somewhere to, and its end afterwards.
type capped struct {
	*contain.Capture
	to           *os.File
	room, passed int
}

func (c *capped) Write(p []byte) (int, error) {
	if head := p[:min(len(p), c.room-c.passed)]; len(head) > 0 {
		n, err := c.to.Write(head)
		if c.passed += n; err != nil {
			return n, err
		}
	}
	return c.Capture.Write(p)
}

func (c *capped) finish() error {
	head, _, _ := c.Parts()
	if _, err := c.to.Write(c.Bytes()[min(c.passed, len(head)):]); !relay.BrokenPipe(err) {
		return err
	}
	return nil
}

// A runObject is what --json prints. Fields are only ever added.
type runObject struct {
	Version        int             `json:"version"`
	Report         *contain.Result `json:"report"`
	Stdout         string          `json:"stdout"`
	Stderr         string          `json:"stderr"`
	StdoutDropped  int64           `json:"stdout_dropped_bytes"`
	StderrDropped  int64           `json:"stderr_dropped_bytes"`
	StdoutReplaced bool            `json:"stdout_replaced"` // it had bytes that are not UTF-8
	StderrReplaced bool            `json:"stderr_replaced"`
}

func newRunObject(result *contain.Result, stdout, stderr *capped) runObject {
	o := runObject{Version: jsonVersion, Report: result}
	o.Stdout, o.StdoutDropped, o.StdoutReplaced = stdout.text()
	o.Stderr, o.StderrDropped, o.StderrReplaced = stderr.text()
	return o
}

func (c *capped) text() (text string, dropped int64, replaced bool) {
	if c == nil {
		return "", 0, false
	}
	_, _, dropped = c.Parts()
	text = c.String()
	return strings.ToValidUTF8(text, string(utf8.RuneError)), dropped, !utf8.ValidString(text)
}
