package cgroup

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/sys/remedy"
)

// ErrOccupied is matched by the error of [Group.EnableControllers] on a group that
// has processes of its own. They must move to a group beneath it first.
var ErrOccupied = errors.New("it has processes of its own")

// Controllers lists the controllers that g has, and so can pass to its children.
func (g Group) Controllers() ([]string, error) {
	return g.words("cgroup.controllers")
}

// EnabledControllers lists the controllers that g passes to its children.
func (g Group) EnabledControllers() ([]string, error) {
	return g.words("cgroup.subtree_control")
}

// RequireControllers checks that g has the controllers. The error gives the
// cause and the remedy for the first one that it lacks.
func (g Group) RequireControllers(controllers ...string) error {
	missing, err := absent(g.Controllers, controllers)
	if err != nil || len(missing) == 0 {
		return err
	}
	name := missing[0]
	top := g
	for !top.isTop() {
		top = top.Parent()
	}
	if provided, _ := top.Controllers(); slices.Contains(provided, name) || !top.isRoot() {
		return remedy.For(fmt.Errorf("the %s controller is not delegated to %s", name, g),
			"add it to Delegate= in that unit, or to cgroup.subtree_control in the groups above")
	}
	if boundToV1(name) {
		return remedy.For(fmt.Errorf("the %s controller is bound to cgroup v1 on this machine", name),
			"boot with systemd.unified_cgroup_hierarchy=1 or cgroup_no_v1=all")
	}
	return remedy.For(fmt.Errorf("this kernel has no %s controller", name), "it is not built in, or needs cgroup_enable="+name+" at boot")
}

// EnableControllers passes controllers to the children of g. It writes nothing if
// they have them already, and never writes to a group above g.
func (g Group) EnableControllers(controllers ...string) error {
	missing, err := absent(g.EnabledControllers, controllers)
	if err != nil || len(missing) == 0 {
		return err
	}
	if err := g.RequireControllers(missing...); err != nil {
		return err
	}
	// The kernel would accept cpu or pids here, and then make every child unusable.
	occupants, err := g.words("cgroup.procs")
	if err == nil && len(occupants) > 0 && !g.isRoot() {
		err = ErrOccupied
	}
	if err == nil {
		err = g.write("cgroup.subtree_control", "+"+strings.Join(missing, " +"))
	}
	if errors.Is(err, unix.EBUSY) {
		err = ErrOccupied
	}
	if err != nil {
		return fmt.Errorf("cannot enable %s in %s: %w", strings.Join(missing, ", "), g, err)
	}
	return nil
}

// DisableControllers undoes [Group.EnableControllers], which drops those controllers'
// limits on every child of g.
func (g Group) DisableControllers(controllers ...string) error {
	if len(controllers) == 0 {
		return nil
	}
	return g.write("cgroup.subtree_control", "-"+strings.Join(controllers, " -"))
}

// absent returns those of wanted that list does not give.
func absent(list func() ([]string, error), wanted []string) ([]string, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	present, err := list()
	return slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return slices.Contains(present, name) }), err
}

func (g Group) words(file string) ([]string, error) {
	data, err := g.read(file)
	return strings.Fields(string(data)), err
}

// isTop reports whether g is the highest group that its mount shows.
func (g Group) isTop() bool {
	_, err := Open(string(g.Parent()))
	return err != nil || g.Parent() == g
}

// isRoot tells the hierarchy's true root from the root of a cgroup namespace.
func (g Group) isRoot() bool {
	return errors.Is(unix.Access(g.File("cgroup.type"), unix.F_OK), unix.ENOENT)
}

func boundToV1(controller string) bool {
	if controller == "io" {
		controller = "blkio"
	}
	memberships, _ := procfs.ReadFile("/proc/self/cgroup")
	_, bound := v1Path(string(memberships), controller)
	return bound
}
