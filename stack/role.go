package stack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/host/ready"
	"github.com/contain/contain/internal/settings"
	"github.com/contain/contain/internal/state/registry"
)

// roleName is the argv[0] by which the program knows that it has been run again for a stack.
// The arguments are one of the roles, the stack's file and its name.
const roleName = "contain-stack"

const (
	leading  = "lead"  // it stops the services when it is stopped
	guarding = "guard" // it stops the stack then, which the death of its host brings about
	serving  = "serve" // it carries out one request inside the stack's workload
)

func init() {
	if len(os.Args) != 4 || os.Args[0] != roleName || os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() {
		return
	}
	go func() { // initialisation is locked to the main thread
		if err := (&Stack{File: os.Args[2], Name: os.Args[3]}).play(os.Args[1]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			syscall.Exit(1)
		}
		syscall.Exit(0)
	}()
	select {}
}

func (s *Stack) play(role string) error {
	stopped, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer cancel()
	if role == serving {
		return s.serve(stopped)
	}
	signal.Ignore(os.Interrupt, syscall.SIGHUP) // a terminal's, which are for the host
	if role == guarding {
		fmt.Println("guarding")
		<-stopped.Done()
		return s.Down(context.Background())
	}
	<-stopped.Done()
	return s.stopInOrder(context.Background(), s.live())
}

// inRole returns a command that runs this program in a role.
func (s *Stack) inRole(ctx context.Context, role string) (*contain.Cmd, error) {
	cmd := blank(ctx)
	cmd.Args, cmd.Dir, cmd.Grace = []string{roleName, role, s.File, s.Name}, s.dir(), endless
	dir, err := registry.DefaultDir()
	if os.Getenv("CONTAIN_STATE_DIR") != "" { // which may be relative
		cmd.Variables.Set = []string{"CONTAIN_STATE_DIR=" + dir}
	}
	if err == nil {
		cmd.Path, err = os.Executable()
	}
	return cmd, err
}

// startGuard ties a stack that has no lease on this process to it.
func (s *Stack) startGuard() error {
	cmd, err := s.inRole(context.Background(), guarding)
	if err != nil {
		return err
	}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		s.guard = cmd
		_, err = out.Read(make([]byte, 16))
	}
	return err
}

// A request is to start services, or to restart one.
type request struct {
	Text     []byte // of the file
	Services []string
	Restart  string
}

// A reply is an event or, at last, the outcome.
type reply struct {
	Event *Event
	Error string
}

// callInside has a command in the stack's workload carry out a request, since a service must
// descend from there to share its localhost and limits. The services are that command's leftovers.
func (s *Stack) callInside(ctx context.Context, r request, emit func(Event)) error {
	cmd, err := s.inRole(context.Background(), serving)
	if err != nil {
		return err
	}
	complaints := contain.NewCapture(4 << 10)
	cmd.Job, cmd.Env, cmd.Stderr = s.Name, os.Environ(), complaints
	cmd.Leftovers, cmd.Linger, cmd.StopTarget = contain.KeepLeftovers, contain.NoLinger, contain.StopLeader
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	_ = json.NewEncoder(in).Encode(r) // a failure shows as a missing reply
	defer context.AfterFunc(ctx, func() { in.Close() })()
	var last reply
	for replies := json.NewDecoder(out); ; emit(*last.Event) {
		last = reply{}
		if err = replies.Decode(&last); err != nil || last.Event == nil {
			break
		}
	}
	switch waitErr := cmd.Wait(); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(waitErr, contain.ErrLeaseLost):
		return errors.New("the stack was stopped while it started")
	case err != nil:
		return fmt.Errorf("cannot start anything inside the stack: %w: %q", cmp.Or(waitErr, err), complaints.Bytes())
	case last.Error != "":
		return errors.New(last.Error)
	}
	return nil
}

// serve is the other end of callInside. It gives up at the end of its input.
func (s *Stack) serve(ctx context.Context) error {
	config.Spelling = settings.Flag
	if ready.TLS == nil {
		ready.TLS = ready.InSecondProgram
	}
	var r request
	if err := json.NewDecoder(os.Stdin).Decode(&r); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // it must outlive its caller, to give up in good order
	var sending sync.Mutex
	send := func(r reply) error {
		sending.Lock()
		defer sending.Unlock()
		return json.NewEncoder(os.Stdout).Encode(r)
	}
	if err := s.carryOut(ctx, r, func(e Event) { _ = send(reply{Event: &e}) }); err != nil {
		_ = send(reply{Error: err.Error()})
	} else {
		_ = send(reply{})
	}
	return nil
}

func (s *Stack) carryOut(ctx context.Context, r request, emit func(Event)) error {
	if r.Restart != "" {
		return s.restart(ctx, r.Restart)
	}
	p, err := s.parse(r.Text)
	if err != nil {
		return err
	}
	chosen, err := p.choose(r.Services)
	if err != nil {
		return err
	}
	return s.start(ctx, chosen, 0, emit)
}
