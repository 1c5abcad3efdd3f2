package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/settings"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// Options says what [Stack.Up] starts, and whom it tells.
type Options struct {
	// Services, if not empty, limits it to these and to all that they come after.
	Services []string

	// Detach lets the stack outlive the calling process, and leaves what is ready running
	// if Up fails. Otherwise it is stopped in order when that process exits, even by SIGKILL.
	Detach bool

	// Events, if not nil, is told what becomes of each service, and Output is given each
	// line that one prints, which is untrusted text. Neither is called while it is still
	// running. With Detach, Events is called until Up returns and Output never; otherwise
	// both are until Down returns. A slow Output holds no service up.
	Events func(Event)
	Output func(service string, line []byte)

	// Hurry, once it is closed, ends the wait for graces in an Up that fails or is cancelled.
	Hurry <-chan struct{}
}

// An Event is news of a service or task.
type Event struct {
	Kind    EventKind
	Service string // empty for the stack as a whole
	Message string // a sentence that is safe to print; that of Late and Failed may have several lines
}

// An EventKind is a kind of [Event]. Later versions may add more.
type EventKind string

// The kinds of event.
const (
	Ready   EventKind = "ready"   // a service is ready, or a task has succeeded
	Late    EventKind = "late"    // it is taking long, and the Message says what it is doing
	Failed  EventKind = "failed"  // a service ended badly after Up had returned
	Stopped EventKind = "stopped" // it was stopped, or exited with status 0
)

// Up reads the stack's file, and returns when every service is ready and every task has
// succeeded. Of a stack that is running it starts only what is missing, replaces what has
// changed, and stops what is no longer in the file. A bad file is refused before anything is touched.
//
// The error for a service that fails or is late says what it was doing, what it
// printed last and what waited for it. The context has no effect once Up has returned.
func (s *Stack) Up(ctx context.Context, o Options) error {
	var telling sync.Mutex
	emit := func(e Event) {
		telling.Lock()
		defer telling.Unlock()
		if o.Events != nil {
			o.Events(e)
		}
	}
	p, err := s.read()
	if err != nil {
		return err
	}
	chosen, err := p.choose(o.Services)
	if err != nil {
		return err
	}
	unlock, err := s.lock(ctx, emit)
	if err != nil {
		return err
	}
	defer unlock()
	hurry, cancel := untilClosed(o.Hurry)
	defer cancel()

	if err = s.prepare(ctx, hurry, p, chosen, o, emit); err == nil {
		err = s.startAll(ctx, hurry, p, chosen, o, emit)
	}
	if err != nil && (!o.Detach || len(s.live()) == 0) {
		return errors.Join(err, s.Down(hurry))
	}
	s.follower.settle()
	return err
}

func untilClosed(c <-chan struct{}) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		select {
		case <-c:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// Services returns the names of the services and tasks in the stack's file.
func (s *Stack) Services() (names []string, err error) {
	p, err := s.read()
	if err != nil {
		return nil, err
	}
	for _, service := range p.Services {
		names = append(names, service.Name)
	}
	return names, nil
}

// prepare stops what is out of date, and sees to it that the stack's own workload runs.
func (s *Stack) prepare(ctx, hurry context.Context, p *plan, chosen []settings.Service, o Options, emit func(Event)) error {
	st := s.state()
	if !awaitSteady(ctx, s.Name) || st.Digest != digest(p.Whole) {
		if err := s.Down(hurry); err != nil {
			return err
		} else if st, err = s.begin(ctx, p, st.Ports, o.Detach); err != nil {
			return err
		}
	} else if !o.Detach && s.guard == nil {
		if err := s.startGuard(); err != nil {
			return err
		}
	}
	next := map[string]member{}
	for _, service := range p.Services {
		if m, ok := st.Services[service.Name]; ok {
			next[service.Name] = m
		}
	}
	for _, service := range chosen {
		command := append([]string{service.Line}, service.Args...)
		next[service.Name] = member{digest(service.Values, command...), service.After, service.Task, p.apart[service.Name]}
	}
	isCurrent := func(name string) bool {
		old, known := st.Services[name]
		return known && old.Digest == next[name].Digest && old.Task == next[name].Task
	}
	stale := slices.DeleteFunc(s.live(), isCurrent)
	if err := s.stopInOrder(hurry, stale); err != nil {
		return err
	}
	for _, name := range stale {
		emit(Event{Stopped, name, name + " was stopped, since the file has changed"})
	}
	// A task's record says that it has succeeded, so one from earlier must go.
	for name, m := range next {
		if m.Task && !isCurrent(name) {
			err := registry.With(s.Workload(name), func(entry registry.Entry) error {
				_, err := entry.Remove()
				return err
			})
			if err != nil && !errors.Is(err, named.ErrNoWorkload) {
				return err
			}
		}
	}
	st.Services = next
	return s.store(st)
}

// begin starts the stack's own workload. A published port keeps the number that it had in ports.
func (s *Stack) begin(ctx context.Context, p *plan, ports map[int]int, detach bool) (state, error) {
	st := state{File: s.File, Digest: digest(p.Whole), Inside: len(p.Whole) > 0, Ports: map[int]int{}}
	maps.Copy(st.Ports, ports)
	cmd, err := s.own(ctx, p)
	if err != nil {
		return st, err
	}
	if !detach {
		cmd.LeasePID = os.Getpid()
	}
	var wanted []int
	if private := cmd.Private; private != nil {
		private.AnyPort = true
		for _, port := range private.Publish {
			wanted = append(wanted, cmp.Or(port.Outside, port.Inside))
		}
		for i, port := range s.placePorts(wanted, ports) {
			private.Publish[i].Outside = port
		}
		dir, _ := registry.DefaultDir() // which the lock is in
		if glob.Beneath(dir, "/tmp") || glob.Beneath(dir, "/var/tmp") || glob.Beneath(dir, "/dev/shm") {
			private.Share = append(private.Share, dir)
		}
	}
	if err := cmd.Start(); err != nil {
		return st, err
	}
	record, _, _ := lookUp(s.Name)
	for i, port := range record.Published[:min(len(wanted), len(record.Published))] {
		st.Ports[wanted[i]] = port.Outside
	}
	return st, nil
}

// placePorts gives each wanted port the number that it had, or else its own, or else the
// next that is free and that no other checkout has had, so that theirs stay the same too.
func (s *Stack) placePorts(wanted []int, had map[int]int) (ports []int) {
	taken := slices.Clone(wanted)
	path, _ := s.statePath() // which the lock is beside
	files, _ := os.ReadDir(filepath.Dir(path))
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), ".json"); ok {
			if other := (&Stack{Name: name}).state(); isFile(other.File) {
				taken = slices.AppendSeq(taken, maps.Values(other.Ports))
			}
		}
	}
	for _, own := range wanted {
		port := cmp.Or(had[own], own)
		if !isFree(port) {
			for port = max(own, 1024); port < 65535 && (slices.Contains(taken, port) || !isFree(port)); {
				port++
			}
		}
		ports, taken = append(ports, port), append(taken, port)
	}
	return ports
}

func isFree(port int) bool {
	listener, err := net.Listen("tcp4", "127.0.0.1:"+strconv.Itoa(port))
	if err == nil {
		listener.Close()
	}
	return err == nil
}

func (s *Stack) startAll(ctx, hurry context.Context, p *plan, chosen []settings.Service, o Options, emit func(Event)) error {
	if !o.Detach && s.follower == nil && (o.Events != nil || o.Output != nil) {
		var err error
		if s.follower, err = follow(s, o.Output, emit); err != nil {
			return err
		}
	}
	// A service that is interrupted while it starts has its grace too.
	defer context.AfterFunc(hurry, func() {
		if ctx.Err() != nil {
			_ = s.stopInOrder(hurry, s.live()) // Down tells what is left
		}
	})()
	if len(p.Whole) > 0 {
		return s.callInside(ctx, request{Text: p.text, Services: o.Services}, emit)
	}
	record, live, _ := lookUp(s.Name)
	if !live || record.PID == 0 {
		return errors.New("the stack was stopped while it started")
	}
	return s.start(ctx, chosen, record.PID, emit)
}

// A starter starts each of its services as soon as it can.
type starter struct {
	*Stack
	services []settings.Service
	lease    int // the stack's leader, unless they run inside its workload
	emit     func(Event)
	recorded []string // the workloads that had a record at first
}

// start returns when every service is ready or one has failed. Then it starts no more, and gives up those under way.
func (s *Stack) start(ctx context.Context, services []settings.Service, lease int, emit func(Event)) error {
	recorded, err := named.Names(named.NamesOptions{IncludeEnded: true})
	if err != nil {
		return err
	}
	r := &starter{s, services, lease, emit, recorded}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	ready := map[string]chan struct{}{}
	for _, service := range services {
		ready[service.Name] = make(chan struct{})
	}
	var starting sync.WaitGroup
	for _, service := range services {
		starting.Go(func() {
			for _, name := range service.After {
				select {
				case <-ready[name]:
				case <-ctx.Done():
					return
				}
			}
			if err := r.ensure(ctx, service); err != nil {
				fail(err)
			} else {
				close(ready[service.Name])
			}
		})
	}
	starting.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for _, service := range services { // one may have crashed while others started
		if record, live, _ := lookUp(s.Workload(service.Name)); !live && record.Report != nil && !succeeded(record) {
			return errors.New(s.explain(service.Name, ending(record.Report), findings{}))
		}
	}
	return nil
}

func succeeded(record registry.Record) bool {
	return record.Report != nil && record.Report.Reason == report.Exit && outcome.OfEnding(record.Report, record.FailLeftovers) == 0
}

// ensure returns when a service is ready, or a task has succeeded.
func (r *starter) ensure(ctx context.Context, service settings.Service) error {
	name, began := r.Workload(service.Name), time.Now()
	cmd, err := r.command(ctx, service)
	if err != nil {
		return fmt.Errorf("%s: %w", service.Name, err)
	}
	cmd.LeasePID = r.lease
	watch := r.watchLateness(ctx, service.Name, cmd)
	defer watch.stop()

	var record registry.Record
	var live bool
	if slices.Contains(r.recorded, name) { // to prove that there is none would hold up the other starts
		if awaitSteady(ctx, name) && cmd.Service != nil && isBetweenRuns(ctx, name) {
			if err := stopOnce(ctx, name); err != nil {
				return err
			}
		}
		record, live, _ = lookUp(name)
	}
	switch {
	case live && !service.Task:
		r.emit(Event{Ready, service.Name, service.Name + " is already running"})
		return nil
	case service.Task && succeeded(record):
		r.emit(Event{Ready, service.Name, service.Name + " has already succeeded"})
		return nil
	case !live:
		if err := cmd.Start(); err != nil {
			return errors.New(r.explain(service.Name, startFailure(cmd, err), watch.findings()))
		}
	}
	verb := "is ready after"
	if service.Task {
		if err := r.awaitSuccess(ctx, service.Name, watch); err != nil {
			return err
		}
		verb = "has succeeded after"
	} else if cmd.Ready == nil {
		verb = "has started after"
	}
	watch.stop()
	r.emit(Event{Ready, service.Name, fmt.Sprintf("%s %s %v", service.Name, verb, time.Since(began).Round(time.Millisecond))})
	return nil
}

// awaitSuccess waits for the end of a task.
func (s *Stack) awaitSuccess(ctx context.Context, task string, watch lateness) error {
	name := s.Workload(task)
	if _, err := named.Wait(ctx, name); err != nil {
		return errors.Join(err, stopOnce(context.WithoutCancel(ctx), name))
	} else if record, _, _ := lookUp(name); !succeeded(record) {
		return errors.New(s.explain(task, ending(record.Report), watch.findings()))
	}
	return nil
}

// isBetweenRuns reports whether a service with restart or watch has only the helper that would run its command again.
func isBetweenRuns(ctx context.Context, name string) bool {
	w, _ := named.Inspect(ctx, name) // it may be gone
	return w.PID != nil && !slices.ContainsFunc(w.Processes, func(p report.Process) bool { return p.Parent == *w.PID })
}

// awaitSteady waits out a start or a stop that someone else has begun, and reports whether the workload is live then.
func awaitSteady(ctx context.Context, name string) bool {
	for ctx.Err() == nil {
		if now := phase(ctx, name); now != registry.Starting && now != registry.Stopping {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	_, live, _ := lookUp(name)
	return live
}

// waitingFor lists the services that cannot start before the named one is ready.
func (r *starter) waitingFor(name string) (waiting []string) {
	blocked := map[string]bool{name: true}
	for found := true; found; {
		found = false
		for _, service := range r.services {
			if !blocked[service.Name] && slices.ContainsFunc(service.After, func(name string) bool { return blocked[name] }) {
				blocked[service.Name], found = true, true
				if _, live, _ := lookUp(r.Workload(service.Name)); !live {
					waiting = append(waiting, service.Name)
				}
			}
		}
	}
	slices.Sort(waiting)
	return waiting
}

// Restart stops a service of a running stack, and returns when it is ready again, or a task has succeeded,
// with the settings that it had. Unlike [contain.RestartCommand], it keeps it inside a stack that is private or has limits.
func (s *Stack) Restart(ctx context.Context, service string) error {
	if _, live, _ := lookUp(s.Name); !live {
		return fmt.Errorf("cannot restart %s: its stack is down; contain up starts it", service)
	} else if st := s.state(); st.Services[service].Digest == "" {
		return fmt.Errorf("cannot restart %s: it is no part of the running stack; contain up %[1]s starts it", service)
	} else if st.Inside {
		return s.callInside(ctx, request{Restart: service}, func(Event) {})
	}
	return s.restart(ctx, service)
}

func (s *Stack) restart(ctx context.Context, service string) error {
	cmd, err := contain.RestartCommand(ctx, s.Workload(service))
	if err != nil {
		return err
	}
	watch := (&starter{Stack: s, emit: func(Event) {}}).watchLateness(ctx, service, cmd)
	defer watch.stop()
	if err := cmd.Start(); err != nil {
		return errors.New(s.explain(service, startFailure(cmd, err), watch.findings()))
	} else if s.state().Services[service].Task {
		return s.awaitSuccess(ctx, service, watch)
	}
	return nil
}

// Of returns the stack to which a workload belongs, and its name there. The stack is nil if there is none.
func Of(workload string) (s *Stack, service string) {
	name, service, _ := strings.Cut(workload, ".")
	if s = (&Stack{Name: name}); registry.CheckName(workload) == nil && service != "" {
		if s.File = s.state().File; s.File != "" {
			return s, service
		}
	}
	return nil, ""
}
