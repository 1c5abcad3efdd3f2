package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/diagnose/history"
	"github.com/contain/contain/internal/diagnose/waits"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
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

	writing sync.Mutex // held by write_file

	mu         sync.Mutex
	commands   []*command // whose end no result has told
	finished   []*command // whose output can still be fetched, oldest first
	background []background
	untold     []string          // notes for the next result
	told       []*report.Sandbox // in results, since the job was last asked for news
	unwatched  bool              // something has run on, or has ended, with no result to tell what the sandbox did to it
	questions  []*question       // that have no answer yet
	asked      []string          // hosts
	starting   int
	lastID     int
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
	output   *output

	input     *os.File // nil unless it was kept open
	inputName string   // of its pipe, in /proc
	// lastWait is the command's activity when it was last said to wait for input, or was given some.
	lastWait atomic.Uint64
	leftOut  atomic.Bool // a result has lacked some of its output

	done chan struct{} // closed when cmd has its Result
	err  error

	// The session's lock guards these.
	waiters   int  // calls
	mentioned bool // its end has been in the notes of another's result
}

// start returns a command that has one waiter.
func (s *session) start(args runArgs, timeout time.Duration) (_ *command, err error) {
	if err := s.jobEnd(); err != nil {
		return nil, err
	}
	c := &command{line: args.Command, done: make(chan struct{}), waiters: 1}
	if c.id, err = s.admit(); err != nil {
		return nil, err
	}
	defer func() { s.settle(c, err == nil) }()
	output, stdout, err := newOutput()
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	c.output, c.cmd = output, &contain.Cmd{
		Job: s.job, Path: s.shell, Args: []string{path.Base(s.shell), "-c", "--", args.Command}, Dir: args.Cwd,
		Stdout: stdout, Stderr: stdout, PTY: args.TTY,
		Timeout: timeout, Leftovers: contain.KeepLeftovers, Linger: linger,
	}
	open := *cmp.Or(args.KeepInputOpen, &args.TTY)
	var input *os.File
	if open || args.Input != "" { // otherwise it has /dev/null, since some programs would read even an empty pipe
		var stdin *os.File
		if stdin, input, err = inputPipe(args.Input); err != nil {
			return nil, err
		}
		defer stdin.Close()
		if c.cmd.Stdin = stdin; !open {
			input.Close()
		} else if c.input = input; !args.TTY {
			c.inputName, _ = os.Readlink("/proc/self/fd/" + strconv.Itoa(int(stdin.Fd())))
		}
	}
	if err := c.cmd.Start(); err != nil {
		input.Close()
		return nil, errors.New(unprefixed(err))
	}
	go s.wait(c)
	return c, nil
}

// inputPipe returns a pipe that already holds text.
func inputPipe(text string) (r, w *os.File, err error) {
	if r, w, err = os.Pipe(); err != nil {
		return nil, nil, err
	}
	if len(text) > os.Getpagesize() { // which every pipe holds
		_, err = unix.FcntlInt(r.Fd(), unix.F_SETPIPE_SZ, len(text))
	}
	if err == nil {
		_, err = w.WriteString(text)
	}
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("cannot hold the input: %w", err), r.Close(), w.Close())
	}
	return r, w, nil
}

func (s *session) wait(c *command) {
	defer close(c.done)
	defer c.input.Close()
	if c.err = c.cmd.Wait(); errors.Is(c.err, contain.ErrLeaseLost) { // the job is ending, and will say why
		select {
		case <-s.over:
			c.err = s.why
		case <-time.After(jobEndPatience):
		}
	}
	if c.cmd.Result.Kept {
		s.follow(c)
	}
}

func unprefixed(err error) string { return strings.TrimPrefix(err.Error(), "contain: ") }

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

// find returns a command whose end has not been told, and counts the caller among its waiters.
func (s *session) find(id string) (*command, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.commands {
		if c.id == id {
			c.waiters++
			return c, nil
		}
	}
	return nil, fmt.Errorf("no command has the id %.40q; an id is good until a result has told of the command's end", id)
}

func (s *session) leave(c *command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.waiters--
}

func (s *session) findOutput(id string) (*output, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range slices.Concat(s.commands, s.finished) {
		if c.id == id {
			return c.output, nil
		}
	}
	return nil, fmt.Errorf("no output is kept under the id %.40q; of the commands that have ended, the last %d with an output_id are, within %s",
		id, maxFinished, printable.Size(maxFinishedBytes))
}

func (s *session) all() []*command {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.commands)
}

// finish forgets a command that has ended. If keep is set, its output takes the place of the oldest.
func (s *session) finish(c *command, keep bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.Index(s.commands, c)
	if at < 0 { // another call was waiting for it too
		return
	}
	if s.commands = slices.Delete(s.commands, at, at+1); !keep {
		return
	}
	s.finished = append(s.finished, c)
	room := maxFinishedBytes
	for i, kept := range slices.Backward(s.finished) {
		held, _ := kept.output.state()
		if room -= held; room < 0 || len(s.finished)-i > maxFinished {
			kept.output.discard()
			s.finished[i] = nil
		}
	}
	s.finished = slices.DeleteFunc(s.finished, func(c *command) bool { return c == nil })
}

// tell keeps for the next result a note on a command that has none of its own.
func (s *session) tell(note string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.untold, s.unwatched = append(s.untold[max(0, len(s.untold)-maxNotes):], note), true
}

// waitsForInput also returns a number that changes whenever the command reads or writes.
func (c *command) waitsForInput() (bool, uint64) {
	if c.input == nil || c.ended() {
		return false, 0
	}
	return waits.ForInput(c.cmd.Process.Pid, c.inputName)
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
	switch {
	case len(text) > maxText:
		return fmt.Errorf("input has %d bytes, and may have %d", len(text), maxText)
	case text == "":
		return nil
	case c.input == nil:
		return fmt.Errorf("the input of command %s is closed; to send it input later, run it with keep_input_open", c.id)
	}
	_, activity := c.waitsForInput()
	c.lastWait.Store(activity) // it has yet to read this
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
