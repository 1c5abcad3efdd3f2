package place

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/cgroup/limits"
	"github.com/contain/contain/internal/backend/linux"
	"github.com/contain/contain/internal/sys/manager"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/sys/remedy"
)

// usual are the controllers that a workload gets where they are to be had: they
// measure it, and let a nested run have limits.
var usual = []string{"cpu", "io", "memory", "pids"}

const howToDelegate = "run contain as the ExecStart= of a service with Delegate=yes, or name an empty, delegated cgroup as the parent"

// findParent returns the group in which to make the workload's, with the controllers enabled.
func (p *Place) findParent(request Request, set *limits.Set) (cgroup.Group, error) {
	parent, err := parentGroup(request.Parent)
	if err != nil {
		return "", err
	}
	if needed := set.Controllers(); len(needed) > 0 {
		return parent, p.provide(parent, request, needed)
	}
	// With no limit at stake, a failure costs only some of the accounting.
	switch {
	case isWorkload(parent):
		_ = enable(parent, nil)
	case request.MayMoveHost && request.Parent == "" && isUnit(parent) && isDelegated(parent):
		if available, _ := parent.Controllers(); len(available) > 0 {
			_ = p.provide(parent, request, nil)
		}
	}
	return parent, nil
}

func parentGroup(named string) (cgroup.Group, error) {
	if named != "" {
		return cgroup.Open(named)
	}
	own, err := cgroup.Current()
	if path.Base(string(own)) == leaf && isWorkload(own.Parent()) {
		return own.Parent(), nil // a nested run stands beside the leaf, where it can have limits
	}
	return own, err
}

// provide has parent pass the needed controllers on, or says what would let it.
func (p *Place) provide(parent cgroup.Group, request Request, needed []string) error {
	if err := parent.RequireControllers(needed...); err != nil {
		if cause, how := remedy.Split(err); how != "" && isWorkload(parent) {
			return remedy.For(cause, how+", and start the enclosing contain run there or with such a limit")
		}
		return err
	}
	if unix.Access(parent.File("cgroup.subtree_control"), unix.W_OK) != nil ||
		(request.Parent == "" && isUnit(parent) && !isDelegated(parent) && !saidToBeDelegated(parent)) {
		enabled, _ := parent.EnabledControllers()
		if slices.ContainsFunc(needed, func(name string) bool { return !slices.Contains(enabled, name) }) {
			if errors.Is(unix.Access(string(parent), unix.W_OK), unix.EROFS) {
				return remedy.For(fmt.Errorf("%s is read-only", parent), ContainerRemedy)
			}
			return remedy.For(fmt.Errorf("%s is not delegated", parent), howToDelegate)
		}
		return nil
	}
	own := slices.DeleteFunc([]int{os.Getpid(), request.SupervisorPID, request.KeeperPID}, func(pid int) bool { return pid == 0 })
	if request.MayMoveHost && holdsOnly(parent, own...) {
		p.left, p.MovedSupervisor, p.MovedHost = parent, true, true
		if err := stepAside(parent, own...); err != nil {
			return err
		}
	}
	err := enable(parent, needed)
	if errors.Is(err, cgroup.ErrOccupied) {
		return remedy.For(err, `start the first of them with "contain run --", or name an empty, delegated cgroup as the parent`)
	}
	return err
}

// enable has g pass on the needed controllers, and the usual ones if it can.
func enable(g cgroup.Group, needed []string) error {
	available, _ := g.Controllers() // enabling them meets the same error
	wanted := slices.DeleteFunc(available, func(name string) bool { return !slices.Contains(usual, name) })
	if g.EnableControllers(append(wanted, needed...)...) == nil {
		return nil
	}
	return g.EnableControllers(needed...)
}

// stepAside moves processes of ours to a group beneath g, since the kernel lets
// a group have either processes or controllers for its children.
func stepAside(g cgroup.Group, pids ...int) error {
	if err := os.Mkdir(string(g.Child(ownLeaf)), 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	for _, pid := range pids {
		if err := g.Child(ownLeaf).Add(pid); err != nil {
			return err
		}
	}
	return nil
}

// MoveBack leaves the host's cgroup as it was found, able to take the service's next process.
func (p *Place) MoveBack() error {
	g := p.left
	if g == "" {
		return nil
	}
	p.left = ""
	children, err := g.Children()
	if err != nil || slices.ContainsFunc(children, isWorkload) {
		return err // that workload may depend on the controllers
	}
	enabled, err := g.EnabledControllers()
	if err != nil {
		return err
	}
	if g.DisableControllers(enabled...) != nil {
		return nil //nolint:nilerr // some other group beneath it has come to use them
	}
	pids, _ := g.Child(ownLeaf).PIDs() // whoever is missed makes the removal fail
	for _, pid := range pids {
		_ = g.Add(pid)
	}
	return g.Child(ownLeaf).Remove()
}

// holdsOnly reports whether those processes, and no other, are directly in g.
func holdsOnly(g cgroup.Group, pids ...int) bool {
	list, _ := procfs.ReadFile(g.File("cgroup.procs"))
	occupants := slices.Compact(slices.Sorted(slices.Values(procfs.Numbers(list))))
	return slices.Equal(occupants, slices.Sorted(slices.Values(pids)))
}

func isWorkload(g cgroup.Group) bool {
	return strings.HasPrefix(path.Base(string(g)), linux.Prefix) && !isUnit(g)
}

// isUnit reports whether g is named as systemd names its own.
func isUnit(g cgroup.Group) bool {
	return slices.Contains([]string{".service", ".scope", ".slice", ".socket"}, path.Ext(string(g)))
}

// saidToBeDelegated asks systemd about a service. An old user manager's has neither
// the mark nor an owner of its own, and a scope would escape that service's limits.
func saidToBeDelegated(g cgroup.Group) bool {
	if path.Ext(string(g)) != ".service" {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), managerPatience)
	defer cancel()
	delegated, _ := manager.Delegated(ctx, string(g)) // a scope would meet the same error, and tell it
	return delegated
}

// isDelegated reports whether systemd has handed a unit's cgroup over. Before
// version 251 it left no mark, and only the owner shows it.
func isDelegated(g cgroup.Group) bool {
	if hasAttribute(g, "user.delegate") || hasAttribute(g, "trusted.delegate") {
		return true
	}
	var own, above unix.Stat_t
	return unix.Stat(string(g), &own) == nil && unix.Stat(string(g.Parent()), &above) == nil &&
		int(own.Uid) == os.Geteuid() && own.Uid != above.Uid
}
