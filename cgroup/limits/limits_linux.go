package limits

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/sys/remedy"
)

// A Set is resources that have been checked and translated for cgroup v2.
type Set struct {
	managed     cgroup2.Resources // what containerd can express
	direct      []setting         // what it cannot; written afterwards, in order
	devices     []specs.LinuxDeviceCgroup
	controllers []string
}

// A setting is one write to one of a cgroup's files.
type setting struct {
	file, value string
	optional    bool // a kernel without the file has no use for the value
}

// New translates r, which may be nil. The error names the first setting that is
// out of range or that cgroup v2 has no means to enforce.
func New(r *specs.LinuxResources) (*Set, error) {
	s := &Set{}
	if r == nil {
		return s, nil
	}
	for _, translate := range []func(*specs.LinuxResources) error{
		s.memory, s.cpu, s.pids, s.blockIO, s.hugePages, s.rdma, s.deviceRules, refuseNetwork, s.unified,
	} {
		if err := translate(r); err != nil {
			return nil, err
		}
	}
	slices.Sort(s.controllers)
	s.controllers = slices.Compact(s.controllers)
	return s, nil
}

// Empty reports whether there is nothing to enforce.
func (s *Set) Empty() bool { return len(s.controllers)+len(s.direct)+len(s.devices) == 0 }

// Controllers lists those that a group needs for [Set.Apply]. Its parent passes
// them on with [cgroup.Group.EnableControllers].
func (s *Set) Controllers() []string { return slices.Clone(s.controllers) }

// Apply writes the limits to g and to no other group. After an error, some of
// them may be in force.
func (s *Set) Apply(g cgroup.Group) error {
	if err := g.RequireControllers(s.controllers...); err != nil {
		return err
	}
	// Rooted at the group itself, containerd cannot reach its ancestors.
	manager, err := cgroup2.Load("/", cgroup2.WithMountpoint(string(g)))
	if err != nil {
		return err
	}
	if err := manager.Update(&s.managed); err != nil {
		return explain(err, "the value")
	}
	for _, setting := range s.direct {
		if err := setting.apply(g); err != nil {
			return explain(err, fmt.Sprintf("%q", setting.value))
		}
	}
	return filterDevices(g, s.devices)
}

func (s *Set) need(controller string) { s.controllers = append(s.controllers, controller) }

// add queues a write that containerd cannot express.
func (s *Set) add(file, value string) {
	if controller, _, _ := strings.Cut(file, "."); controller != "cgroup" {
		s.need(controller)
	}
	s.direct = append(s.direct, setting{file: file, value: value})
}

func (s setting) apply(g cgroup.Group) error {
	err := procfs.WriteFile(g.File(s.file), s.value)
	if s.optional && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if !errors.Is(err, fs.ErrNotExist) || s.file != "memory.swap.max" {
		return err
	}
	if s.value == "max" || !hasSwap() {
		return nil
	}
	return errSwapUncounted
}

var errSwapUncounted = remedy.For(errors.New("this machine has swap but does not account for it, so a memory limit would not hold"),
	"boot with swapaccount=1, or set memory.swap to -1 to allow swapping")

func hasSwap() bool {
	table, _ := os.ReadFile("/proc/swaps") // missing from a kernel that cannot swap
	return bytes.Count(table, []byte("\n")) > 1
}

// explain puts the kernel's answer to a write into words.
func explain(err error, value string) error {
	failure, ok := errors.AsType[*fs.PathError](err)
	if !ok {
		return err
	}
	file := failure.Path[strings.LastIndexByte(failure.Path, '/')+1:]
	if _, err := os.Stat(failure.Path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("this kernel has no cgroup setting %s: %w", file, errors.ErrUnsupported)
	}
	if errors.Is(err, unix.ENODEV) {
		return remedy.For(fmt.Errorf("%s: %w", file, failure.Err), "it takes the numbers of a whole disk, not of a partition")
	}
	return fmt.Errorf("the kernel refused %s for %s: %w", value, file, failure.Err)
}
