package place

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/cgroup/limits"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// Where cgroup v1 has a controller, a limited workload gets a further group in that
// hierarchy, with the name of its cgroup. Where there is no cgroup v2 to be had, its
// cgroup is itself in the hierarchy of the pids controller.

// A v1Controller is one that may be on cgroup v1.
type v1Controller struct {
	name     string
	file     string // that only its groups have
	measures bool   // so a workload gets it even for another's limit
	field    func(*wire.V1) *string
}

var v1Controllers = []v1Controller{
	{"memory", "memory.limit_in_bytes", true, func(v *wire.V1) *string { return &v.Memory }},
	{"cpu", "cpu.shares", false, func(v *wire.V1) *string { return &v.CPU }},
	{"pids", "pids.max", true, func(v *wire.V1) *string { return &v.PIDs }},
}

// splitV1 returns the controllers on cgroup v1 that the limits need, and the limits that are left for cgroup v2.
func splitV1(resources *specs.LinuxResources) (needed []string, rest *specs.LinuxResources) {
	rest = resources
	for _, c := range v1Controllers {
		if without, found := limits.CutV1(rest, c.name); found {
			if _, err := cgroup.OfV1(os.Getpid(), c.name); !errors.Is(err, cgroup.ErrNotV1) {
				needed, rest = append(needed, c.name), without
			}
		}
	}
	return needed, rest
}

// v1Parent returns the group of cgroup v1 in which to make the workload's cgroup, if it needs one and found will not do.
func (r Request) v1Parent(found cgroup.Group, limited bool) (cgroup.Group, bool) {
	needed := limited || r.Adopts || r.Backend == report.Cgroup
	if !needed || r.Parent != "" || (found != "" && unix.Access(string(found), unix.W_OK) == nil) {
		return "", false
	}
	own, err := cgroup.OfV1(os.Getpid(), "pids")
	return own, err == nil && (found == "" || limited || unix.Access(string(own), unix.W_OK) == nil)
}

// limitV1 makes the groups for the needed controllers, and lists all that the leader must enter.
func (p *Place) limitV1(request Request, needed []string) error {
	primary := cgroup.Group(p.Site.Cgroup)
	var made []cgroup.Group
	for _, c := range v1Controllers {
		has := func(g cgroup.Group) bool { return g.IsV1() && unix.Access(g.File(c.file), unix.F_OK) == nil }
		required, enclosing := slices.Contains(needed, c.name), *c.field(&request.JobV1)
		wanted := c.measures && len(needed) > 0
		if enclosing != "" { // a job needs to know in which of its commands the kernel has killed
			wanted = c.name == "memory"
		}
		var own cgroup.Group
		if all := append(slices.Clip(made), primary); slices.ContainsFunc(all, has) { // hierarchies can have several controllers
			own = all[slices.IndexFunc(all, has)]
		} else if required || wanted {
			var err error
			if own, err = p.createV1(request, c.name, cgroup.Group(enclosing), made); err == nil {
				made, p.Site.Enter = append(made, own), append(p.Site.Enter, string(own))
			} else if required {
				return err
			}
		}
		if own == "" && enclosing != "" {
			p.Site.Enter = append(p.Site.Enter, enclosing)
		}
		if *c.field(&p.Site.V1) = string(own); required {
			if err := limits.ApplyV1(own, c.name, request.resources()); err != nil {
				return err
			}
		}
	}
	return nil
}

// createV1 makes a group in parent, or else beneath the supervisor's own.
func (p *Place) createV1(request Request, controller string, parent cgroup.Group, earlier []cgroup.Group) (_ cgroup.Group, err error) {
	if parent == "" {
		if parent, err = cgroup.OfV1(cmp.Or(request.JobPID, request.SupervisorPID, os.Getpid()), controller); err != nil {
			return "", err
		}
	}
	group := parent.Child(path.Base(p.Site.Cgroup))
	request.Claim(string(group))
	_ = cgroup.Group(p.Site.Cgroup).Tie(append(slices.Clip(earlier), group)...) // on an old kernel only the claim removes it
	if err := os.Mkdir(string(group), 0o755); err != nil {
		return "", explainCreation(err, parent)
	}
	return group, nil
}

// ContainerRemedy is for cgroups that are read-only.
const ContainerRemedy = "give the container writable cgroups: docker run --security-opt writable-cgroups=true, " +
	"or podman run --security-opt unmask=/sys/fs/cgroup; in a service, set ProtectControlGroups=no"

// explainCreation adds the remedy to a failure to make a group in parent.
func explainCreation(err error, parent cgroup.Group) error {
	switch {
	case errors.Is(err, unix.EROFS):
		return remedy.For(err, ContainerRemedy)
	case errors.Is(err, os.ErrPermission) && parent.IsV1():
		return remedy.For(err, fmt.Sprintf("on cgroup v1, run as root, with --user if need be, or in groups that root has given to user %d", os.Geteuid()))
	}
	return err
}
