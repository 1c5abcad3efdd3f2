package placement

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/report"
)

const (
	// Prefix begins the name of every workload's cgroup.
	Prefix = "contain-"
	// Mark is the extended attribute of such a cgroup. It is set under the cgroup's
	// flock, so one that is marked and not locked has lost both of its owners.
	Mark = "user.contain"

	leaf = "leaf"
)

// Backends lists the back ends to try, in order.
func Backends(request Request) ([]report.Backend, error) {
	switch request.Backend {
	case "":
		if request.Parent != "" {
			return []report.Backend{report.Cgroup}, nil
		}
		return []report.Backend{report.Cgroup, report.Subreaper}, nil
	case report.Cgroup:
	case report.Subreaper, report.Pgroup:
		if request.Parent != "" {
			return nil, fmt.Errorf("a cgroup parent has no meaning for the %s back end", request.Backend)
		}
	default:
		return nil, fmt.Errorf("the %s back end is not for Linux: %w", request.Backend, errors.ErrUnsupported)
	}
	return []report.Backend{request.Backend}, nil
}

// A Place is where one workload lives.
type Place struct {
	Site lease.Site
	// MovedSupervisor says that the supervisor can serve no other workload.
	MovedSupervisor bool
}

// Prepare makes a place. If it fails, nothing is left.
func Prepare(_ context.Context, backend report.Backend, request Request) (*Place, error) {
	p := &Place{Site: lease.Site{Backend: backend}}
	if backend != report.Cgroup {
		return p, nil
	}
	parent, err := parentGroup(request.Parent)
	if err != nil {
		return nil, err
	}
	group := parent.Child(fmt.Sprintf("%s%016x", Prefix, rand.Uint64()))
	if err := request.Claim(string(group)); err != nil {
		return nil, err
	}
	if err := p.create(group); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func parentGroup(named string) (cgroup.Group, error) {
	if named != "" {
		return cgroup.Open(named)
	}
	own, err := cgroup.Current()
	if path.Base(string(own)) == leaf && strings.HasPrefix(path.Base(string(own.Parent())), Prefix) {
		return own.Parent(), nil // a nested run stands beside the leaf, where it can have limits
	}
	return own, err
}

func (p *Place) create(group cgroup.Group) error {
	if err := os.Mkdir(string(group), 0o755); err != nil {
		return err
	}
	p.Site.Cgroup, p.Site.Leaf = string(group), string(group.Child(leaf))
	fd, err := unix.Open(string(group), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: string(group), Err: err}
	}
	p.Site.Lock = os.NewFile(uintptr(fd), string(group))
	if unix.Flock(fd, unix.LOCK_SH) == nil {
		_ = unix.Fsetxattr(fd, Mark, []byte("1"), 0) // before Linux 5.7 it just cannot be collected
	}
	return os.Mkdir(p.Site.Leaf, 0o755)
}

// Close removes the place, if the supervisor has not. Call it when the tree is
// empty, and a supervisor that was moved has been reaped.
func (p *Place) Close() error {
	defer p.Release()
	if p.Site.Cgroup == "" {
		return nil
	}
	return cgroup.Group(p.Site.Cgroup).Remove()
}

// Release leaves the place to the supervisor.
func (p *Place) Release() { p.Site.Lock.Close() }
