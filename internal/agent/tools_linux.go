package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

const instructions = `Commands run in one sandbox for the whole connection, so files in /tmp and background servers last between calls. ` +
	`Each call has a new shell: cd and variables do not carry over. No argument can widen the sandbox; ` +
	`if it refuses something that the task needs, tell the user.`

// Bounds and defaults. The descriptions of the arguments repeat them for the model.
const (
	maxCommands      = 64        // running, or with an end that has not been polled
	maxText          = 100 << 10 // of a command or an input; Linux takes no argument over 128 KiB
	maxOutput        = 1 << 20   // in one result
	maxFinished      = 100       // commands whose output is kept after their end
	maxFinishedBytes = 32 << 20
	maxListed        = 100 // processes
	defaultOutput    = 32 << 10
	defaultRunWait   = 30 * time.Second // many clients give up on a call after a minute
	defaultPoll      = 5 * time.Second
	longest          = 24 * time.Hour // wait or timeout

	progressInterval = 2 * time.Second
	inputPause       = 25 * time.Millisecond // between two looks at whether a command waits for input
)

type runArgs struct {
	Command        string   `json:"command" jsonschema:"a shell command line"`
	Cwd            string   `json:"cwd,omitempty" jsonschema:"the directory to run it in; relative to the workspace"`
	TimeoutS       *float64 `json:"timeout_s,omitempty" jsonschema:"end it, and all that it started, after this many seconds; by default never"`
	WaitS          *float64 `json:"wait_s,omitempty" jsonschema:"seconds to wait for its end before returning an id instead; default 30"`
	Input          string   `json:"input,omitempty" jsonschema:"text for its standard input"`
	KeepInputOpen  *bool    `json:"keep_input_open,omitempty" jsonschema:"leave its input open, so that poll can send more; by default only with tty"`
	TTY            bool     `json:"tty,omitempty" jsonschema:"give it a terminal, for a program that prompts only on one"`
	MaxOutputBytes *int     `json:"max_output_bytes,omitempty" jsonschema:"how much output to return, from its beginning and its end; default 32768, at most 1048576"`
}

type pollArgs struct {
	ID             string   `json:"id" jsonschema:"from run"`
	Input          string   `json:"input,omitempty" jsonschema:"text for its standard input, if run kept that open; end a line with a newline. A last character U+0004 is end of input"`
	WaitS          *float64 `json:"wait_s,omitempty" jsonschema:"seconds to wait for its end, or until it waits for input; default 5"`
	MaxOutputBytes *int     `json:"max_output_bytes,omitempty" jsonschema:"as for run"`
}

type stopArgs struct {
	ID string `json:"id" jsonschema:"from run"`
}

type outputArgs struct {
	ID             string `json:"id" jsonschema:"an id or output_id from run"`
	Offset         int64  `json:"offset,omitempty" jsonschema:"in bytes from the beginning; default 0"`
	MaxOutputBytes *int   `json:"max_output_bytes,omitempty" jsonschema:"default 32768, at most 1048576"`
}

type listArgs struct {
	MaxProcesses *int `json:"max_processes,omitempty" jsonschema:"how many processes to list; 100 is the default and the most"`
}

// A result is what run, poll and stop return.
type result struct {
	Output       string `json:"output" jsonschema:"standard output and error since the last call, with no control sequences"`
	DroppedBytes int64  `json:"dropped_bytes" jsonschema:"how much was left out of the middle of that"`
	ExitCode     *int   `json:"exit_code,omitempty" jsonschema:"if it has ended; 128+N after signal N"`
	Reason       string `json:"reason,omitempty" jsonschema:"why it ended: exit, signal, timeout, canceled, oom and others"`
	ID           string `json:"id,omitempty" jsonschema:"if it is still running"`

	WaitingForInput bool     `json:"waiting_for_input,omitempty" jsonschema:"it is still running, and waits for input"`
	OutputID        string   `json:"output_id,omitempty" jsonschema:"for read_output, if output was left out or a background process may print more"`
	Notes           []string `json:"notes" jsonschema:"what else happened: how it ended, what was refused or left out, and news of other commands"`

	ended *command // nil while it runs
}

type outputResult struct {
	Output     string   `json:"output" jsonschema:"with no control sequences"`
	NextOffset int64    `json:"next_offset" jsonschema:"where to go on"`
	TotalBytes int64    `json:"total_bytes" jsonschema:"printed so far"`
	Notes      []string `json:"notes" jsonschema:"as for run"`
}

type listing struct {
	Commands  []listedCommand `json:"commands" jsonschema:"those that have an id"`
	Processes []listedProcess `json:"processes" jsonschema:"all that is running, background processes included; those with ports come first"`
	Unlisted  int             `json:"unlisted,omitempty" jsonschema:"how many processes there are beyond those"`
	Notes     []string        `json:"notes" jsonschema:"as for run"`
}

type listedCommand struct {
	ID      string `json:"id"`
	Command string `json:"command"`
	Running bool   `json:"running"`
}

type listedProcess struct {
	PID   int    `json:"pid" jsonschema:"as commands see it"`
	Name  string `json:"name"`
	Ports []int  `json:"ports,omitempty" jsonschema:"TCP ports on which it listens"`
}

func (s *session) addTools(server *mcp.Server) {
	const reads, changes = true, false
	addTool(server, "run", changes, asking(s, s.run), "Run a shell command in the sandbox. If it is still running after wait_s, the result has an id for poll and stop. "+
		"A process put in the background with & stays after the command ends, and a later result says if it has ended.")
	addTool(server, "poll", changes, asking(s, s.poll), "Get a running command's new output, and optionally send it input.")
	addTool(server, "stop", changes, s.stop, "End a running command and everything that it started.")
	addTool(server, "list", reads, s.list, "List the running commands and processes, with their ports.")
	addTool(server, "read_output", reads, s.readOutput, "Get any part of a command's output: what a result left out, or what a background process printed later.")
	addTool(server, "read_file", reads, s.readFile, "Read a text file, or some of its lines, as commands in the sandbox see it.")
	addTool(server, "write_file", changes, s.writeFile, "Write a text file in the sandbox, or replace some of its lines. The file changes all at once, or not at all.")
}

func addTool[In, Out any](server *mcp.Server, name string, readOnly bool, handler mcp.ToolHandlerFor[In, *Out], description string) {
	tool := &mcp.Tool{Name: name, Description: description, InputSchema: plainSchema[In](), OutputSchema: plainSchema[Out]()}
	if readOnly {
		tool.Annotations = &mcp.ToolAnnotations{ReadOnlyHint: true}
	}
	mcp.AddTool(server, tool, handler)
}

// plainSchema gives each property one type. Model APIs refuse a pointer's or a slice's "null or ...".
func plainSchema[T any]() *jsonschema.Schema {
	schema, err := jsonschema.For[T](nil)
	if err != nil {
		panic(err) // the types are this package's
	}
	dropNull(schema)
	return schema
}

func dropNull(s *jsonschema.Schema) {
	if types := slices.DeleteFunc(s.Types, func(t string) bool { return t == "null" }); len(types) == 1 {
		s.Type, s.Types = types[0], nil
	}
	if s.Items != nil {
		dropNull(s.Items)
	}
	for _, property := range s.Properties {
		dropNull(property)
	}
}

func (s *session) run(ctx context.Context, call *mcp.CallToolRequest, args runArgs) (*mcp.CallToolResult, *result, error) {
	timeout, timeoutErr := seconds("timeout_s", args.TimeoutS, 0)
	wait, waitErr := seconds("wait_s", args.WaitS, defaultRunWait)
	limit, limitErr := outputLimit(args.MaxOutputBytes)
	if strings.TrimSpace(args.Command) == "" {
		return nil, nil, errors.New("command is empty")
	}
	if err := cmp.Or(timeoutErr, waitErr, limitErr, checkText("command", args.Command), checkText("cwd", args.Cwd), checkText("input", args.Input)); err != nil {
		return nil, nil, err
	}
	c, err := s.start(args, timeout)
	if err != nil {
		return nil, nil, err
	}
	defer s.leave(c)
	text, r, err := s.await(ctx, call, c, wait, limit)
	if err != nil { // the model will never learn its id
		_ = c.cmd.Process.Stop() // it may have ended
		<-c.done
		s.finish(c, true)
		s.tell(fmt.Sprintf("The call that ran %s (%s) was cancelled. %s", c.id, title(c.line), c.outcome()))
	}
	return text, r, err
}

func (s *session) poll(ctx context.Context, call *mcp.CallToolRequest, args pollArgs) (*mcp.CallToolResult, *result, error) {
	wait, waitErr := seconds("wait_s", args.WaitS, defaultPoll)
	limit, limitErr := outputLimit(args.MaxOutputBytes)
	c, err := s.find(args.ID)
	if err != nil {
		return nil, nil, err
	}
	defer s.leave(c)
	if err := cmp.Or(waitErr, limitErr); err != nil {
		return nil, nil, err
	}
	if err := c.send(args.Input); err != nil {
		return nil, nil, err
	}
	return s.await(ctx, call, c, wait, limit)
}

func (s *session) stop(ctx context.Context, call *mcp.CallToolRequest, args stopArgs) (*mcp.CallToolResult, *result, error) {
	c, err := s.find(args.ID)
	if err != nil {
		return nil, nil, err
	}
	defer s.leave(c)
	_ = c.cmd.Process.Stop() // it may have ended
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	return s.await(ctx, call, c, 0, defaultOutput)
}

// await returns when the command has ended, when it newly waits for input, or when wait has passed.
// If the call is cancelled, it leaves the command and its output as they are.
func (s *session) await(ctx context.Context, call *mcp.CallToolRequest, c *command, wait time.Duration, limit int) (*mcp.CallToolResult, *result, error) {
	began, over, progress := time.Now(), time.After(wait), time.Tick(progressInterval)
	var looks <-chan time.Time
	if c.input != nil {
		looks = time.Tick(inputPause)
	}
	var seen uint64 // the activity at the last look, if it was waiting then
	for pending := true; pending && ctx.Err() == nil; {
		select {
		case <-c.done:
			pending = false
		case <-over:
			pending = false
		case <-ctx.Done():
		case <-looks:
			// It takes two looks to see that it rests, and that its prompt has arrived.
			waiting, activity := c.waitsForInput()
			pending = !waiting || activity != seen || activity == c.lastWait.Load()
			if seen = 0; waiting {
				seen = activity
			}
		case <-progress:
			notifyProgress(ctx, call, time.Since(began))
		}
	}
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	waiting, activity := c.waitsForInput()
	if waiting {
		c.lastWait.Store(activity)
	}
	ended := c.ended() // before the output is taken, so that an ending comes with all of it
	r := c.describe(ended, waiting, limit)
	if ended {
		r.ended, r.Notes = c, append(r.Notes, s.notesOn(c.cmd.Result.Sandbox)...)
		s.finish(c, r.OutputID != "" || c.leftOut.Load() || c.refusedHosts() != nil) // a client may give up on the question
	} else if r.OutputID != "" {
		c.leftOut.Store(true)
	}
	r.Notes = s.withNews(r.Notes)
	return annotated(r.Output, r.Notes), r, nil
}

func notifyProgress(ctx context.Context, call *mcp.CallToolRequest, elapsed time.Duration) {
	if token := call.Params.GetProgressToken(); token != nil {
		_ = call.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ // a client that has left is noticed elsewhere
			ProgressToken: token, Progress: elapsed.Seconds(), Message: fmt.Sprintf("running for %v", elapsed.Round(time.Second)),
		})
	}
}

func (s *session) readOutput(_ context.Context, _ *mcp.CallToolRequest, args outputArgs) (*mcp.CallToolResult, *outputResult, error) {
	limit, limitErr := outputLimit(args.MaxOutputBytes)
	o, err := s.findOutput(args.ID)
	if err := cmp.Or(err, limitErr); err != nil {
		return nil, nil, err
	}
	text, at, size := o.fetch(max(args.Offset, 0), limit)
	if args.Offset < 0 || args.Offset > size {
		return nil, nil, fmt.Errorf("offset is %d, and must be from 0 to %d", args.Offset, size)
	}
	r := &outputResult{Output: text, NextOffset: at + int64(len(text)), TotalBytes: size}
	if at-args.Offset >= utf8.UTFMax {
		r.Notes = append(r.Notes, fmt.Sprintf("This begins at offset %d: only the first 1 MiB and the last 3 MiB are kept.", at))
	}
	if r.NextOffset < size {
		r.Notes = append(r.Notes, fmt.Sprintf("There are %d more bytes, from offset %d.", size-r.NextOffset, r.NextOffset))
	}
	r.Notes = s.withNews(r.Notes)
	return annotated(text, r.Notes), r, nil
}

func (s *session) list(ctx context.Context, _ *mcp.CallToolRequest, args listArgs) (*mcp.CallToolResult, *listing, error) {
	limit := *cmp.Or(args.MaxProcesses, new(maxListed))
	if limit < 0 || limit > maxListed {
		return nil, nil, fmt.Errorf("max_processes is %d, and must be from 0 to %d", limit, maxListed)
	}
	if err := s.jobEnd(); err != nil {
		return nil, nil, err
	}
	job, err := named.Inspect(ctx, s.job)
	if err != nil {
		return nil, nil, err
	}
	l := &listing{Commands: []listedCommand{}, Processes: []listedProcess{}}
	for _, c := range s.all() {
		l.Commands = append(l.Commands, listedCommand{ID: c.id, Command: c.line, Running: !c.ended()})
	}
	slices.SortStableFunc(job.Processes, func(a, b report.Process) int { return min(len(b.Ports), 1) - min(len(a.Ports), 1) })
	l.Unlisted = max(len(job.Processes)-limit, 0)
	for _, p := range job.Processes[:len(job.Processes)-l.Unlisted] {
		l.Processes = append(l.Processes, listedProcess{PID: innerPID(p.PID), Name: printable.Escape(p.Name), Ports: p.Ports})
	}
	l.Notes = s.withNews(nil)
	return annotated(l.String(), l.Notes), l, nil
}

func seconds(name string, given *float64, otherwise time.Duration) (time.Duration, error) {
	if given == nil {
		return otherwise, nil
	}
	if *given < 0 || *given > longest.Seconds() {
		return 0, fmt.Errorf("%s is %v, and must be from 0 to %v", name, *given, longest.Seconds())
	}
	return time.Duration(math.Ceil(*given * float64(time.Second))), nil
}

func outputLimit(given *int) (int, error) {
	if given == nil {
		return defaultOutput, nil
	}
	if *given < 0 || *given > maxOutput {
		return 0, fmt.Errorf("max_output_bytes is %d, and must be from 0 to %d", *given, maxOutput)
	}
	return *given, nil
}

func checkText(name, text string) error {
	switch {
	case len(text) > maxText:
		return fmt.Errorf("%s has %d bytes, and may have %d; put a long text in a file, with write_file", name, len(text), maxText)
	case strings.ContainsRune(text, 0):
		return fmt.Errorf("%s contains a NUL character", name)
	}
	return nil
}
