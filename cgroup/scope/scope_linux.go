package scope

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sys/manager"
	"github.com/contain/contain/internal/sys/remedy"
)

// ErrNoManager is matched by the error of a [Start] that found no systemd to ask.
var ErrNoManager = manager.ErrNone

// managerSocket is a variable so that a test can supply a manager that misbehaves.
var managerSocket = manager.Socket

// A Config describes a scope.
type Config struct {
	// Name is the unit's name, which ends in ".scope". No other unit may have it.
	Name string
	// Description is what systemctl shows.
	Description string
	// PID is the process that the manager moves into the scope. It must not be
	// reaped before Start returns.
	PID int
	// Controllers are to be delegated. The manager leaves out those that it lacks.
	Controllers []string
	// Patience, if not zero, is how long the manager may stay silent. A manager
	// that is busy with other units keeps sending news of them; one that hangs does not.
	Patience time.Duration
}

// Start creates a scope and returns its cgroup, with the process inside. The groups
// beneath it are the caller's to make and limit; its own limits remain systemd's.
// The scope lasts until its last process exits, and never stays as a failed unit.
//
// Only ctx and Patience bound the wait. A manager that recovers after either may
// still carry out the request.
func Start(ctx context.Context, c Config) (cgroup.Group, error) {
	if !strings.HasSuffix(c.Name, ".scope") {
		return "", fmt.Errorf("unit name %q does not end in .scope", c.Name)
	}
	if c.PID <= 0 || c.PID > math.MaxInt32 {
		return "", fmt.Errorf("%d is not a process ID", c.PID)
	}
	socket := managerSocket()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	patience := cmp.Or(c.Patience, math.MaxInt64)
	silence := time.AfterFunc(patience, func() { cancel(fmt.Errorf("silent for %v", patience)) })
	defer silence.Stop()
	if err := request(ctx, socket, c, func() { silence.Reset(patience) }); err != nil {
		if ctx.Err() != nil {
			return "", fmt.Errorf("systemd did not answer on %s: %w", socket, context.Cause(ctx))
		}
		return "", err
	}
	g, err := cgroup.Of(c.PID)
	if err != nil {
		return "", err
	}
	// systemd puts "_" before a name that a kernel file could have.
	if name := path.Base(string(g)); name != c.Name && name != "_"+c.Name {
		return "", fmt.Errorf("systemd started %s but left process %d in %s", c.Name, c.PID, g)
	}
	return g, nil
}

func request(ctx context.Context, socket string, c Config, heard func()) error {
	bus, err := manager.Dial(ctx, socket, heard)
	if err != nil {
		return err
	}
	// A private socket carries every signal unasked, so one connection can serve twice.
	units, err := systemd.NewConnection(func() (*dbus.Conn, error) { return bus, nil })
	if err != nil {
		return err
	}
	defer units.Close()

	job := make(chan string, 1)
	if _, err := units.StartTransientUnitContext(ctx, c.Name, "fail", c.properties(), job); err != nil {
		return fmt.Errorf("systemd refused %s: %w", c.Name, err)
	}
	select {
	case result := <-job:
		if result != "done" {
			return remedy.For(fmt.Errorf("systemd could not start %s (%s)", c.Name, result), "its journal says why")
		}
		return nil
	case <-bus.Context().Done():
		return fmt.Errorf("systemd hung up while starting %s", c.Name)
	}
}

func (c Config) properties() []systemd.Property {
	properties := []systemd.Property{
		systemd.PropPids(uint32(c.PID)),
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
		// Delegation also keeps systemd from stopping the scope after an OOM kill.
		{Name: "DelegateControllers", Value: dbus.MakeVariant(c.Controllers)},
		// The default would be a limit that nobody asked for.
		{Name: "TasksMax", Value: dbus.MakeVariant(uint64(math.MaxUint64))},
	}
	if c.Description != "" {
		properties = append(properties, systemd.PropDescription(c.Description))
	}
	return properties
}

// WaitGone blocks until systemd has removed the scope whose cgroup is g, which it
// does a moment after the last process has exited, or until ctx is done.
func WaitGone(ctx context.Context, g cgroup.Group) error {
	// A few looks cost less than an inotify instance, which takes milliseconds to close.
	for pause := 100 * time.Microsecond; ; pause = min(pause+pause/4, 20*time.Millisecond) {
		if _, err := os.Stat(string(g)); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("systemd has not removed %s: %w", path.Base(string(g)), context.Cause(ctx))
		}
	}
}
