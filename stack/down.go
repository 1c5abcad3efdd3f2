package stack

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/named"
)

// Down stops every service, each once those that come after it have gone, and returns when
// all of their processes are dead. It does not read the file, and succeeds for a stack that is not running.
//
// When ctx is done it kills what is left, with no more grace, and still waits for that.
func (s *Stack) Down(ctx context.Context) error {
	// The stack's leader stops the services, and from then on nothing more can start.
	kill := context.AfterFunc(ctx, func() { _ = s.stopInOrder(ctx, s.live()) }) // the next pass tells of a failure
	err := stopOnce(ctx, s.Name)
	kill()
	err = errors.Join(err, s.stopInOrder(ctx, s.live()))
	s.letGo()
	return err
}

// letGo ends what Up left in this process.
func (s *Stack) letGo() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.guard != nil {
		_ = s.guard.Process.Kill()
		_ = s.guard.Wait() // it was killed
	}
	s.follower.close()
	s.guard, s.follower = nil, nil
}

// Wait returns when the stack has been stopped, or when ctx is done. If Up was given Events
// or Output, it also stops the stack once its last service has exited. The error says if one
// had failed, or if the stack was ended by a limit.
func (s *Stack) Wait(ctx context.Context) error {
	s.mu.Lock()
	f := s.follower
	s.mu.Unlock()
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	if f != nil {
		defer context.AfterFunc(f.idle, cancel)()
	}
	w, err := named.Wait(waiting, s.Name)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil && waiting.Err() != nil:
		if err = s.Down(context.WithoutCancel(ctx)); err == nil && len(f.failed) > 0 {
			err = errors.New("no service is left running; these failed: " + strings.Join(f.failed, ", "))
		}
		return err
	case err == nil && !wasStopped(w.Report):
		err = errors.New("the stack " + ending(w.Report))
	}
	if err != nil { // its leader may not have got to stop them
		err = errors.Join(err, s.stopInOrder(context.WithoutCancel(ctx), s.live()))
	}
	s.letGo()
	return err
}

// live lists the services that may have processes.
func (s *Stack) live() (services []string) {
	names, _ := named.Names(named.NamesOptions{}) // with no state directory there is none
	for _, name := range names {
		if service, ok := strings.CutPrefix(name, s.Name+"."); ok {
			services = append(services, service)
		}
	}
	return services
}

// stopInOrder stops the named services, or kills them once ctx is done. The order
// also holds through those between them that are not running, such as a task.
func (s *Stack) stopInOrder(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	members := s.state().Services
	gone, later := map[string]chan struct{}{}, map[string][]string{}
	for _, name := range names {
		gone[name] = make(chan struct{})
	}
	for name, m := range members {
		gone[name] = make(chan struct{})
		for _, earlier := range m.After {
			// Services that were started from different versions of the file could form a cycle.
			if !leadsTo(later, name, earlier, map[string]bool{}) {
				later[earlier] = append(later[earlier], name)
			}
		}
	}
	failures := make([]error, len(names))
	var stopping sync.WaitGroup
	for name, done := range gone {
		stopping.Go(func() {
			defer close(done)
			for _, other := range later[name] {
				<-gone[other]
			}
			if i := slices.Index(names, name); i >= 0 {
				failures[i] = stopOnce(ctx, s.Workload(name))
			}
		})
	}
	stopping.Wait()
	return errors.Join(failures...)
}

func leadsTo(edges map[string][]string, from, to string, seen map[string]bool) bool {
	if from == to || seen[from] {
		return from == to
	}
	seen[from] = true
	return slices.ContainsFunc(edges[from], func(next string) bool { return leadsTo(edges, next, to, seen) })
}

// stopOnce stops a workload, or kills it once ctx is done. It only waits for
// one that is already stopping, whose grace a second request would cut short.
func stopOnce(ctx context.Context, name string) error {
	if phase(ctx, name) == registry.Stopping {
		_, _ = named.Wait(ctx, name) // Stop tells of any trouble
	}
	_, err := named.Stop(ctx, name)
	if ctx.Err() != nil {
		_, err = named.Kill(context.WithoutCancel(ctx), name)
	}
	if errors.Is(err, named.ErrNoWorkload) {
		return nil
	}
	return err
}
