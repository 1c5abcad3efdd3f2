// Package stack runs a project's services from its contain.toml or Procfile, as "contain up" does.
//
//	s, err := stack.Find(".")
//	if err != nil {
//		t.Fatal(err)
//	}
//	if err := s.Up(t.Context(), stack.Options{}); err != nil {
//		t.Fatal(err) // it says what was stuck, and why
//	}
//	defer s.Down(context.Background())
//
// Each service is a named workload, so package [named] can inspect it and read its log, and
// [contain.Cmd.Job] can run a command beside it: see [Stack.Workload].
//
// The stack itself is one more. Its leader is the calling program, run again and taken
// over by this package's initialiser, and only waits to stop the services in order.
package stack

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/named"
)

const (
	tomlName     = "contain.toml"
	procfileName = "Procfile"
)

// A Stack is the services of one checkout, whether or not they are running.
// Only Wait and Down may be called at the same time.
type Stack struct {
	// File is the absolute path of its contain.toml or Procfile.
	File string
	// Name is that of the stack's own workload. [Find] makes it from the directory's
	// path. Set another, with no dot in it, to run a second copy from one checkout.
	Name string

	mu       sync.Mutex   // for letting go of these
	follower *follower    // nil unless Up was given Output or Events
	guard    *contain.Cmd // nil unless Up joined a stack that was running
}

// Find returns the stack of the project that dir lies in: that of the nearest contain.toml
// in or above dir, or else of the nearest Procfile. It does not read the file.
// If there is none, the error matches [fs.ErrNotExist].
func Find(dir string) (*Stack, error) {
	start, err := filepath.Abs(dir)
	if err == nil {
		start, err = filepath.EvalSymlinks(start)
	}
	if err != nil {
		return nil, err
	}
	has := func(dir, name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	procfile := ""
	for dir := start; ; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); dir != start && err == nil && info.Mode()&fs.ModeSticky != 0 {
			break // as in /tmp, where anyone could have put a file
		} else if has(dir, tomlName) {
			return at(dir, tomlName), nil
		} else if procfile == "" && has(dir, procfileName) {
			procfile = dir
		}
		if dir == filepath.Dir(dir) || (procfile != "" && has(dir, ".git")) {
			break
		}
	}
	if procfile == "" {
		return nil, fmt.Errorf("no %s or %s in %s or above it: %w", tomlName, procfileName, start, fs.ErrNotExist)
	}
	return at(procfile, procfileName), nil
}

func at(dir, file string) *Stack {
	base := strings.Map(func(r rune) rune {
		if registry.CheckName("a"+string(r)) != nil {
			return '-'
		}
		return r
	}, filepath.Base(dir))
	base = cmp.Or(strings.Trim(base[:min(len(base), 20)], "-"), "stack")
	sum := sha256.Sum256([]byte(dir))
	return &Stack{File: filepath.Join(dir, file), Name: fmt.Sprintf("%s-%x", base, sum[:4])}
}

func (s *Stack) dir() string { return filepath.Dir(s.File) }

// Workload returns the name that a service or task has as a workload.
func (s *Stack) Workload(service string) string { return s.Name + "." + service }

// Resolve returns the workload that someone in the project means by name: the service of that
// name, unless a workload has that very name and had not ended before the service began.
func (s *Stack) Resolve(name string) string {
	service, _, known := lookUp(s.Workload(name))
	other, live, taken := lookUp(name)
	if !known || live || (taken && (other.Lost() || other.Ended.After(service.FirstStart()))) {
		return name
	}
	return s.Workload(name)
}

// lookUp reads a workload's record, and asks its supervisor nothing.
func lookUp(name string) (record registry.Record, live, found bool) {
	err := registry.With(name, func(entry registry.Entry) error {
		live = entry.Live()
		record, _ = entry.Record() // a damaged one still holds its name
		return nil
	})
	return record, live, err == nil
}

// phase is the State of [named.Inspect], without the look at every process. It is "" if no answer comes.
func phase(ctx context.Context, name string) (now registry.Phase) {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = registry.With(name, func(entry registry.Entry) error {
		response, err := entry.Call(ctx, registry.Progress)
		if response.Snapshot != nil {
			now = response.Snapshot.Phase
		}
		return err
	})
	return now
}

// Published returns the ports at which the machine reaches a private stack that is running.
func (s *Stack) Published(ctx context.Context) ([]contain.PublishedPort, error) {
	w, err := named.Inspect(ctx, s.Name)
	return w.Published, err
}

// stateVersion is that of a state. Fields may be added without changing it.
const stateVersion = 1

// A state is what is stored about a stack, so that it can be stopped whatever has become of its file.
type state struct {
	Version  int               `json:"version"`
	File     string            `json:"file"`
	Digest   string            `json:"digest"`            // of the settings of the whole
	Inside   bool              `json:"inside,omitzero"`   // its services run inside its own workload
	Ports    map[int]int       `json:"ports,omitzero"`    // from the number that was asked for to the one that it got
	Services map[string]member `json:"services,omitzero"` // since it was last started
}

// A member is a service or task as it was started.
type member struct {
	Digest string   `json:"digest"`
	After  []string `json:"after,omitzero"`
	Task   bool     `json:"task,omitzero"`
	Apart  bool     `json:"apart,omitzero"` // it has a network of its own
}

func (s *Stack) statePath() (string, error) {
	dir, err := registry.DefaultDir()
	return filepath.Join(dir, "stacks", s.Name), err
}

// state returns an empty one for a stack that has never run, or whose state is damaged.
// Such a stack is stopped in no particular order, and started afresh.
func (s *Stack) state() (st state) {
	path, _ := s.statePath() // then there is no such file
	text, _ := os.ReadFile(path + ".json")
	if json.Unmarshal(text, &st) != nil {
		return state{}
	}
	return st
}

func (s *Stack) store(st state) error {
	st.Version = stateVersion
	text, _ := json.Marshal(st) // it has only plain values
	path, err := s.statePath()
	if err == nil {
		err = os.WriteFile(path+".new", text, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(path+".new", path+".json")
}

// lock makes one Up of a stack wait for another.
func (s *Stack) lock(ctx context.Context, emit func(Event)) (unlock func(), err error) {
	path, err := s.statePath()
	if err != nil {
		return nil, err
	}
	names, err := registry.Create(filepath.Dir(filepath.Dir(path))) // which checks whose directory it is
	if err != nil {
		return nil, err
	}
	names.Close()
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	var release func()
	got := make(chan error)
	go func() {
		var err error
		release, err = lockedfile.MutexAt(path + ".lock").Lock()
		select {
		case got <- err:
		case <-ctx.Done():
			if err == nil {
				release()
			}
		}
	}()
	for slow := time.After(time.Second); ; {
		select {
		case err := <-got:
			return release, err
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-slow:
			emit(Event{Kind: Late, Message: "waiting for another up of this stack to finish"})
		}
	}
}
