package place

import (
	"cmp"
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/cgroup/limits"
	"github.com/contain/contain/internal/backend/linux"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A workload's cgroup stands in a parent, and holds no process itself, so that
// it can pass controllers to a nested run:
//
//	PARENT/supervisor              only where contain's processes had to leave PARENT
//	PARENT/contain-ID              the limits, the counters and the kill
//	PARENT/contain-ID/leaf         the workload's processes
//	PARENT/contain-ID/contain-ID2  a nested run
const (
	// limitedMark is the extended attribute of one that a nested run must not leave.
	limitedMark = "user.contain.limited"

	leaf    = "leaf"
	ownLeaf = "supervisor"
)

// A Place is where one workload lives.
type Place struct {
	Site wire.Site
	// MovedSupervisor says that the supervisor can serve no other workload.
	MovedSupervisor bool
	// MovedHost says that there is work for [Place.MoveBack].
	MovedHost bool

	home  cgroup.Group // the parent, if that is the host's own
	scope cgroup.Group // that systemd made, or ""
	left  cgroup.Group // that the host stepped out of, or ""
}

// Prepare makes a place. If it fails, it leaves at most a scope that goes with
// the supervisor, and returns a Place whose Close waits for that.
func Prepare(ctx context.Context, backend report.Backend, request Request) (*Place, error) {
	p := &Place{Site: wire.Site{Backend: backend}}
	if backend == report.Pgroup {
		p.Site.Mark = uniqueID()
	}
	if backend != report.Cgroup && backend != report.Systemd {
		return p, nil
	}
	onV1, rest := splitV1(request.resources())
	set, err := limits.New(rest)
	if err != nil {
		return p, err
	}
	name := linux.Prefix + uniqueID()
	var parent cgroup.Group
	if backend == report.Systemd {
		parent, err = p.startScope(ctx, name, request, set)
	} else {
		parent, err = p.findParent(request, set)
		if v1, ok := request.v1Parent(parent, len(onV1) > 0); ok && set.Empty() {
			parent, err = v1, nil
		} else if request.Parent == "" {
			p.home = parent
		}
	}
	if err == nil && !request.Spare.giveTo(p, parent) {
		if err = p.create(parent.Child(name), request.Claim); err != nil {
			err = explainCreation(err, parent)
		}
	}
	if err == nil && (!set.Empty() || len(onV1) > 0 || request.Metered) {
		err = p.limit(set)
	}
	if err == nil {
		err = p.limitV1(request, onV1)
	}
	if err != nil {
		return p, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *Place) create(group cgroup.Group, claim func(string)) error {
	claim(string(group))
	if err := os.Mkdir(string(group), 0o755); err != nil {
		return err
	}
	p.Site.Cgroup, p.Site.Leaf = string(group), string(group.Child(leaf))
	fd, err := unix.Open(string(group), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: string(group), Err: err}
	}
	p.Site.Lock = os.NewFile(uintptr(fd), string(group))
	// Before Linux 5.7 there are no such attributes.
	if unix.Flock(fd, unix.LOCK_SH) == nil {
		_ = unix.Fsetxattr(fd, linux.Mark, []byte("1"), 0)
	}
	return os.Mkdir(p.Site.Leaf, 0o755)
}

func (p *Place) limit(set *limits.Set) error {
	_ = unix.Setxattr(p.Site.Cgroup, limitedMark, []byte("1"), 0) // as in create
	if set.Empty() {
		return nil
	}
	return set.Apply(cgroup.Group(p.Site.Cgroup))
}

// Close removes the place, if the supervisor has not. Call it when the tree is
// empty, and a supervisor that was moved has been reaped.
func (p *Place) Close() (err error) {
	defer p.Release()
	if p.Site.Cgroup != "" {
		err = cgroup.Group(p.Site.Cgroup).Remove()
	}
	for _, group := range []string{p.Site.V1.Memory, p.Site.V1.CPU, p.Site.V1.PIDs} {
		if group != "" { // an old kernel has not tied it to that
			err = cmp.Or(err, cgroup.Group(group).Remove())
		}
	}
	defer p.AwaitGone()
	return errors.Join(err, p.MoveBack())
}

// Release leaves the place to the supervisor.
func (p *Place) Release() { p.Site.Lock.Close() }

func hasAttribute(g cgroup.Group, name string) bool {
	value := make([]byte, 1)
	_, err := unix.Getxattr(string(g), name, value)
	return err == nil && value[0] == '1'
}
