package scope

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/contain/contain/internal/test/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// sleeper returns the configuration of a scope for a new process, and a way to end that.
func sleeper(t *testing.T) (c Config, kill func()) {
	t.Helper()
	cmd := exec.Command("sleep", "100")
	testbed.Check(t, cmd.Start())
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(kill)
	return Config{Name: "test-" + rand.Text() + ".scope", PID: cmd.Process.Pid}, kill
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func show(t *testing.T, unit, property string) string {
	t.Helper()
	manager := "--system"
	if os.Geteuid() != 0 {
		manager = "--user"
	}
	out, err := exec.Command("systemctl", manager, "show", "--value", "--property", property, unit).Output()
	testbed.Check(t, err)
	return strings.TrimSpace(string(out))
}

func TestScopeIsDelegatedAndLeavesNothing(t *testing.T) {
	testbed.NeedVM(t, "needs a throw-away machine with systemd")
	c, kill := sleeper(t)
	c.Controllers = []string{"memory", "pids"}
	g, err := Start(within(t, time.Minute), c)
	testbed.Check(t, err)
	if pids, err := g.PIDs(); !slices.Equal(pids, []int{c.PID}) {
		t.Errorf("%s holds %v, %v; want %d", g, pids, err, c.PID)
	}
	if got := show(t, c.Name, "Delegate"); got != "yes" {
		t.Errorf("Delegate=%s", got)
	}
	testbed.Check(t, g.Child("leaf").Create())
	testbed.Check(t, g.Child("leaf").Add(c.PID))
	testbed.Check(t, g.EnableControllers(c.Controllers...))

	if _, err := Start(within(t, time.Minute), c); err == nil || !strings.Contains(err.Error(), "refused") {
		t.Errorf("a second scope of that name: %v", err)
	}
	if err := WaitGone(within(t, 10*time.Millisecond), g); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("WaitGone on a live scope: %v", err)
	}
	kill()
	testbed.Check(t, WaitGone(within(t, time.Minute), g))
	if got := show(t, c.Name, "LoadState"); got != "not-found" {
		t.Errorf("afterwards LoadState=%s", got)
	}
}

// One connection carries both the reply and the job's signal, in either order.
func TestManyScopes(t *testing.T) {
	testbed.NeedVM(t, "needs a throw-away machine with systemd")
	for range 5 {
		c, kill := sleeper(t)
		_, err := Start(within(t, 20*time.Second), c)
		testbed.Check(t, err)
		kill()
	}
}

func useSocket(t *testing.T) string {
	socket, usual := t.TempDir()+"/s", managerSocket
	managerSocket = func() string { return socket }
	t.Cleanup(func() { managerSocket = usual })
	return socket
}

func TestAbsentManager(t *testing.T) {
	socket := useSocket(t)
	c, _ := sleeper(t)
	if _, err := Start(t.Context(), c); !errors.Is(err, ErrNoManager) || !strings.Contains(err.Error(), socket) {
		t.Errorf("got %v, want ErrNoManager and the socket", err)
	}
}

func TestSilentManager(t *testing.T) {
	listener, err := net.Listen("unix", useSocket(t))
	testbed.Check(t, err)
	defer listener.Close()
	c, _ := sleeper(t)
	if _, err := Start(within(t, 50*time.Millisecond), c); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the deadline", err)
	}
	c.Patience = 50 * time.Millisecond
	if _, err := Start(within(t, time.Minute), c); err == nil || !strings.Contains(err.Error(), "silent for 50ms") {
		t.Errorf("got %v, want the end of patience", err)
	}
}

func TestBadConfig(t *testing.T) {
	useSocket(t)
	for _, c := range []Config{{Name: "a.service", PID: 2}, {Name: "a.scope"}} {
		if _, err := Start(t.Context(), c); err == nil || errors.Is(err, ErrNoManager) {
			t.Errorf("%+v: got %v, want a refusal before dialling", c, err)
		}
	}
}
