package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/diagnose/history"
	"github.com/contain/contain/named"
)

// linger is how long a command's other processes get to finish before they count as
// background ones. It is short, since every "server &" waits for it.
const linger = 50 * time.Millisecond

// jobEndPatience is how long a command's result waits for the rest of a job that is ending.
const jobEndPatience = 20 * time.Second

// A session is one connection's commands, all inside one job.
type session struct {
	job   string
	shell string

	over chan struct{} // closed when the job has ended of itself, and why is set
	why  error

	mu       sync.Mutex
	commands []*command // that have an id
	starting int
	lastID   int
}

func newSession(job string) *session {
	s := &session{job: job, over: make(chan struct{}), shell: "/bin/bash"} // models write for bash
	if _, err := os.Stat(s.shell); err != nil {
		s.shell = "/bin/sh"
	}
	return s
}

// watchJob waits for the job to end, as at a limit.
func (s *session) watchJob(ctx context.Context) {
	how := "has ended"
	if job, _ := named.Wait(ctx, s.job); ctx.Err() != nil {
		return
	} else if job.Report != nil {
		how = history.Ending(job.Report)
	}
	s.why = fmt.Errorf("the sandbox %s; nothing can run until the user restarts this server", how)
	close(s.over)
}

// jobEnd returns nil while the job lasts.
func (s *session) jobEnd() error {
	select {
	case <-s.over:
		return s.why
	default:
		return nil
	}
}

// A command is one call of run.
type command struct {
	id, line string
	cmd      *contain.Cmd
	input    *os.File
	output   unread

	done chan struct{} // closed when cmd has its Result
	err  error
}

func (s *session) start(args runArgs, timeout time.Duration) (_ *command, err error) {
	if err := s.jobEnd(); err != nil {
		return nil, err
	}
	c := &command{line: args.Command, done: make(chan struct{})}
	if c.id, err = s.admit(); err != nil {
		return nil, err
	}
	defer func() { s.settle(c, err == nil) }()
	stdin, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	c.input, c.cmd = input, &contain.Cmd{
		Job: s.job, Path: s.shell, Args: []string{path.Base(s.shell), "-c", "--", args.Command}, Dir: args.Cwd,
		Stdin: stdin, Stdout: &c.output, Stderr: &c.output, PTY: args.TTY,
		Timeout: timeout, Leftovers: contain.KeepLeftovers, Linger: linger,
	}
	if err := c.cmd.Start(); err != nil {
		input.Close()
		return nil, errors.New(strings.TrimPrefix(err.Error(), "contain: "))
	}
	go func() {
		defer close(c.done)
		defer input.Close()
		if c.err = c.cmd.Wait(); errors.Is(c.err, contain.ErrLeaseLost) { // the job is ending, and will say why
			select {
			case <-s.over:
				c.err = s.why
			case <-time.After(jobEndPatience):
			}
		}
	}()
	return c, nil
}

// admit makes room for one more command, and returns its id.
func (s *session) admit() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.commands)+s.starting >= maxCommands {
		return "", fmt.Errorf("there are already %d commands, which is the most; stop one, or poll one that has ended (list shows them)", maxCommands)
	}
	s.starting++
	s.lastID++
	return "c" + strconv.Itoa(s.lastID), nil
}

func (s *session) settle(c *command, started bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.starting--; started {
		s.commands = append(s.commands, c)
	}
}

func (s *session) find(id string) (*command, error) {
	for _, c := range s.all() {
		if c.id == id {
			return c, nil
		}
	}
	return nil, fmt.Errorf("no command has the id %.40q; an id is good until a result has told of the command's end", id)
}

func (s *session) all() []*command {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.commands)
}

func (s *session) forget(c *command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commands = slices.DeleteFunc(s.commands, func(other *command) bool { return other == c })
}

func (c *command) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// send types text into the command's standard input. For one that has ended it does nothing.
func (c *command) send(text string) error {
	const patience = 5 * time.Second
	if len(text) > maxText {
		return fmt.Errorf("input has %d bytes, and may have %d", len(text), maxText)
	}
	last := false
	if !c.cmd.PTY { // a terminal knows that key itself
		text, last = strings.CutSuffix(text, "\x04")
	}
	_ = c.input.SetWriteDeadline(time.Now().Add(patience)) // the write meets the same error
	switch n, err := c.input.WriteString(text); {
	case text == "" || c.ended():
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("command %s is not reading its input, and took only %d bytes", c.id, n)
	case err != nil:
		return fmt.Errorf("the input of command %s is closed", c.id)
	}
	if last {
		c.input.Close()
	}
	return nil
}
