package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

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
	maxCommands    = 64        // running, or with an end that has not been polled
	maxText        = 100 << 10 // of a command or an input; Linux takes no argument over 128 KiB
	maxUnread      = 1 << 20   // of one command's output
	maxListed      = 100       // processes
	defaultOutput  = 32 << 10
	defaultRunWait = 30 * time.Second // many clients give up on a call after a minute
	defaultPoll    = 5 * time.Second
	longest        = 24 * time.Hour

	progressInterval = 2 * time.Second
)

type runArgs struct {
	Command        string   `json:"command" jsonschema:"a shell command line"`
	Cwd            string   `json:"cwd,omitempty" jsonschema:"the directory to run it in; relative to the workspace"`
	TimeoutS       *float64 `json:"timeout_s,omitempty" jsonschema:"end it, and all that it started, after this many seconds; by default never"`
	WaitS          *float64 `json:"wait_s,omitempty" jsonschema:"seconds to wait for its end before returning an id instead; default 30"`
	TTY            bool     `json:"tty,omitempty" jsonschema:"give it a terminal, for a program that prompts only on one"`
	MaxOutputBytes *int     `json:"max_output_bytes,omitempty" jsonschema:"how much output to return, from its beginning and its end; default 32768, at most 1048576"`
}

type pollArgs struct {
	ID             string   `json:"id" jsonschema:"from run"`
	Input          string   `json:"input,omitempty" jsonschema:"text for its standard input; end a line with a newline. A last character U+0004 is end of input"`
	WaitS          *float64 `json:"wait_s,omitempty" jsonschema:"seconds to wait for its end; default 5"`
	MaxOutputBytes *int     `json:"max_output_bytes,omitempty" jsonschema:"as for run"`
}

type stopArgs struct {
	ID string `json:"id" jsonschema:"from run"`
}

// A result is what run, poll and stop return.
type result struct {
	Output       string `json:"output" jsonschema:"standard output and error since the last call, with no control sequences"`
	DroppedBytes int64  `json:"dropped_bytes" jsonschema:"how much was left out of the middle of that"`
	ExitCode     *int   `json:"exit_code,omitempty" jsonschema:"if it has ended; 128+N after signal N"`
	Reason       string `json:"reason,omitempty" jsonschema:"why it ended: exit, signal, timeout, canceled, oom and others"`
	ID           string `json:"id,omitempty" jsonschema:"if it is still running"`
}

type listing struct {
	Commands  []listedCommand `json:"commands" jsonschema:"those that have an id"`
	Processes []listedProcess `json:"processes" jsonschema:"all that is running, background processes included; those with ports come first"`
	Unlisted  int             `json:"unlisted,omitempty" jsonschema:"how many processes there are beyond the first 100"`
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
	mcp.AddTool(server, &mcp.Tool{
		Name: "run",
		Description: "Run a shell command in the sandbox. If it is still running after wait_s, the result has an id for poll and stop. " +
			"A process put in the background with & stays after the command ends; send its output to a file to keep it.",
	}, s.run)
	mcp.AddTool(server, &mcp.Tool{Name: "poll", Description: "Get a running command's new output, and optionally send it input."}, s.poll)
	mcp.AddTool(server, &mcp.Tool{Name: "stop", Description: "End a running command and everything that it started."}, s.stop)
	mcp.AddTool(server, &mcp.Tool{
		Name: "list", Description: "List the running commands and processes, with their ports.",
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
	}, s.list)
}

func (s *session) run(ctx context.Context, call *mcp.CallToolRequest, args runArgs) (*mcp.CallToolResult, *result, error) {
	timeout, timeoutErr := seconds("timeout_s", args.TimeoutS, 0)
	wait, waitErr := seconds("wait_s", args.WaitS, defaultRunWait)
	limit, limitErr := outputLimit(args.MaxOutputBytes)
	if strings.TrimSpace(args.Command) == "" {
		return nil, nil, errors.New("command is empty")
	}
	if err := cmp.Or(timeoutErr, waitErr, limitErr, checkText("command", args.Command), checkText("cwd", args.Cwd)); err != nil {
		return nil, nil, err
	}
	c, err := s.start(args, timeout)
	if err != nil {
		return nil, nil, err
	}
	return s.await(ctx, call, c, wait, limit)
}

func (s *session) poll(ctx context.Context, call *mcp.CallToolRequest, args pollArgs) (*mcp.CallToolResult, *result, error) {
	wait, waitErr := seconds("wait_s", args.WaitS, defaultPoll)
	limit, limitErr := outputLimit(args.MaxOutputBytes)
	c, err := s.find(args.ID)
	if err := cmp.Or(err, waitErr, limitErr); err != nil {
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
	_ = c.cmd.Process.Stop() // it may have ended
	return s.await(ctx, call, c, longest, defaultOutput)
}

// await returns when the command has ended or wait has passed. If the call is cancelled, it ends the command.
func (s *session) await(ctx context.Context, call *mcp.CallToolRequest, c *command, wait time.Duration, limit int) (*mcp.CallToolResult, *result, error) {
	began, over := time.Now(), time.After(wait)
	for waiting := true; waiting; {
		select {
		case <-c.done:
			waiting = false
		case <-over:
			waiting = false
		case <-ctx.Done():
			_ = c.cmd.Process.Stop() // it may have ended
			<-c.done
			s.forget(c)
			return nil, nil, context.Cause(ctx)
		case <-time.After(progressInterval):
			if token := call.Params.GetProgressToken(); token != nil {
				elapsed := time.Since(began)
				_ = call.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ // a client that has left is noticed elsewhere
					ProgressToken: token, Progress: elapsed.Seconds(), Message: fmt.Sprintf("running for %v", elapsed.Round(time.Second)),
				})
			}
		}
	}
	ended := c.ended() // first, so that an ending comes with all of the output
	if ended {
		s.forget(c)
	}
	r, text := c.describe(ended, limit)
	return plain(text), r, nil
}

func (s *session) list(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, *listing, error) {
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
	l.Unlisted = max(len(job.Processes)-maxListed, 0)
	for _, p := range job.Processes[:len(job.Processes)-l.Unlisted] {
		l.Processes = append(l.Processes, listedProcess{PID: innerPID(p.PID), Name: printable.Escape(p.Name), Ports: p.Ports})
	}
	return plain(l.String()), l, nil
}

func plain(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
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
	if *given < 0 || *given > maxUnread {
		return 0, fmt.Errorf("max_output_bytes is %d, and must be from 0 to %d", *given, maxUnread)
	}
	return *given, nil
}

func checkText(name, text string) error {
	switch {
	case len(text) > maxText:
		return fmt.Errorf("%s has %d bytes, and may have %d; write a long text to a file in parts", name, len(text), maxText)
	case strings.ContainsRune(text, 0):
		return fmt.Errorf("%s contains a NUL character", name)
	}
	return nil
}
