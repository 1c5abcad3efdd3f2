package place

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/cgroup/limits"
	"github.com/contain/contain/cgroup/scope"
	"github.com/contain/contain/internal/sys/manager"
	"github.com/contain/contain/internal/sys/remedy"
)

const (
	// managerPatience is how long systemd may stay silent.
	managerPatience = 10 * time.Second
	// optionalPatience takes its place where another back end would do.
	optionalPatience = time.Second
	// busyFactor times either bounds the wait for a manager that is alive, but busy.
	busyFactor = 6
)

// startScope has systemd put the supervisor into a scope, and returns that with
// the controllers enabled. The scope lasts as long as the supervisor.
func (p *Place) startScope(ctx context.Context, name string, request Request, set *limits.Set) (cgroup.Group, error) {
	if err := mayLeaveOwnGroup(); err != nil {
		return "", err
	}
	if request.OutlivesLogin && ScopeEndsAtLogout() {
		return "", errEndsAtLogout
	}
	patience := managerPatience
	if request.Backend == "" && set.Empty() {
		patience = optionalPatience
	}
	ctx, cancel := context.WithTimeout(ctx, busyFactor*patience)
	defer cancel()

	group, err := scope.Start(ctx, scope.Config{
		Name:        name + ".scope",
		Description: "Workload of contain",
		PID:         request.SupervisorPID,
		Controllers: delegation(request, set),
		Patience:    patience,
	})
	if errors.Is(err, scope.ErrNoManager) && os.Geteuid() != 0 && underSystemd() {
		return "", remedy.For(err, `"loginctl enable-linger" keeps one running for a user`)
	} else if err != nil {
		return "", err
	}
	p.scope, p.MovedSupervisor = group, true
	if err := stepAside(group, request.SupervisorPID); err != nil {
		return "", err
	}
	if request.KeeperPID != 0 {
		if err := p.Admit(ctx, request.KeeperPID); err != nil {
			return "", err
		}
	}
	return group, enable(group, set.Controllers())
}

// Admit puts a keeper beside a supervisor that is in a scope, or it would end with the host's own unit.
// Where the scope would end at logout the keeper stays, and so keeps the login and the manager going.
func (p *Place) Admit(ctx context.Context, keeper int) error {
	if p.scope == "" || ScopeEndsAtLogout() || p.scope.Child(ownLeaf).Add(keeper) == nil {
		return nil
	}
	return p.attach(ctx, "/"+ownLeaf, keeper)
}

// Attach has systemd move a process into the workload's cgroup, which must be in a scope.
func (p *Place) Attach(ctx context.Context, pid int) error {
	return p.attach(ctx, strings.TrimPrefix(p.Site.Leaf, string(p.scope)), pid)
}

func (p *Place) attach(ctx context.Context, subgroup string, pid int) error {
	ctx, cancel := context.WithTimeout(ctx, busyFactor*managerPatience)
	defer cancel()
	return manager.Attach(ctx, path.Base(string(p.scope)), subgroup, pid)
}

// delegation lists the controllers to ask for. To delegate cpu or io, systemd must
// enable it for all the scope's siblings, which is slow and changes their shares;
// and cpuset resets CPU affinity.
func delegation(request Request, set *limits.Set) []string {
	switch {
	case slices.Contains(set.Controllers(), "cpuset"):
		return slices.Concat(usual, []string{"cpuset"})
	case set.Empty() && !request.Metered: // a nested run is free to get a scope of its own
		return []string{"memory", "pids"}
	default:
		return usual
	}
}

// mayLeaveOwnGroup checks what can be known before the supervisor is moved for good.
func mayLeaveOwnGroup() error {
	own, err := cgroup.Current()
	if err != nil {
		return err
	}
	if errors.Is(unix.Access(string(own), unix.W_OK), unix.EROFS) {
		return remedy.For(errors.New("the cgroup file system is read-only"), "in a service, set ProtectControlGroups=no")
	}
	for g := own; g != g.Parent(); g = g.Parent() {
		if isWorkload(g) && hasAttribute(g, limitedMark) {
			return fmt.Errorf("a scope would escape the limits of the enclosing workload, %s", path.Base(string(g)))
		}
	}
	return nil
}

func underSystemd() bool { return unix.Access("/run/systemd/system", unix.F_OK) == nil }

// AwaitGone waits for systemd to drop a scope that nothing keeps alive.
func (p *Place) AwaitGone() {
	if p.scope == "" {
		return
	}
	if populated, err := p.scope.Populated(); populated || err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), managerPatience)
	defer cancel()
	_ = scope.WaitGone(ctx, p.scope) // the workload has gone, and a manager that is stuck will catch up
}
