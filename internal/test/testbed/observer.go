package testbed

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// An Observer watches processes from outside their workload. It holds a handle
// to each, and kills any that is still there when the test ends.
type Observer struct {
	// Dir is where a process publishes its PID, by renaming a file to NAME.pid.
	Dir string

	t       testing.TB
	watched []*Process
}

// A Process is one that an [Observer] holds.
type Process struct {
	Name string
	PID  int
	handle
}

// Observe returns an observer with a directory of its own.
func Observe(t testing.TB) *Observer { return &Observer{Dir: Dir(t), t: t} }

// Path returns the path of the file name in Dir.
func (o *Observer) Path(name string) string { return filepath.Join(o.Dir, name) }

// Argv returns the command line with which the fixture plays script.
func (o *Observer) Argv(script string) []string {
	o.t.Helper()
	return append([]string{Fixture(o.t), o.Dir}, strings.Fields(script)...)
}

// Await waits for a process to publish itself under name, and proves it alive.
func (o *Observer) Await(name string) *Process {
	o.t.Helper()
	var content []byte
	Await(o.t, name+" to publish its PID", func() bool {
		var err error
		content, err = os.ReadFile(o.Path(name + ".pid"))
		return err == nil
	})
	pid, err := strconv.Atoi(strings.TrimSpace(string(content)))
	if err != nil {
		o.t.Fatalf("%s published %q", name, content)
	}
	return o.Watch(name, pid)
}

// Watch takes a handle to pid, and proves it alive.
func (o *Observer) Watch(name string, pid int) *Process {
	o.t.Helper()
	if pid <= 1 {
		o.t.Fatalf("%s has PID %d", name, pid)
	}
	h, err := openHandle(pid)
	if err != nil {
		o.t.Fatalf("%s (pid %d) should be alive: %v", name, pid, err)
	}
	p := &Process{Name: name, PID: pid, handle: h}
	o.t.Cleanup(func() {
		p.Kill()
		p.close()
	})
	if p.Exited() {
		o.t.Fatalf("%s (pid %d) should be alive", name, pid)
	}
	o.watched = append(o.watched, p)
	return p
}

// AssertGone checks that at this instant every process is dead and reaped.
func (o *Observer) AssertGone() {
	o.t.Helper()
	for _, p := range o.watched {
		if !p.Exited() {
			o.t.Errorf("%s (pid %d) is still alive", p.Name, p.PID)
		} else if !p.Gone() {
			o.t.Errorf("%s (pid %d) is a zombie", p.Name, p.PID)
		}
	}
}

// AwaitGone waits until every process is dead and reaped.
func (o *Observer) AwaitGone() {
	o.t.Helper()
	for _, p := range o.watched {
		Await(o.t, p.Name+" to be dead and reaped", p.Gone)
	}
}

// Tell creates the file name in Dir, for a fixture that awaits it.
func (o *Observer) Tell(name string) {
	o.t.Helper()
	Check(o.t, os.WriteFile(o.Path(name), nil, 0o644))
}

// Has reports whether the file name is in Dir.
func (o *Observer) Has(name string) bool {
	_, err := os.Stat(o.Path(name))
	return err == nil
}
