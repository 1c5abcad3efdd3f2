package limits

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sys/remedy"
)

// anyNumber is how containerd's filter writes a wildcard device number.
const anyNumber int64 = -1

// standardDevices are the character devices that the specification makes a runtime
// supply. A config.json denies everything and counts on them.
var standardDevices = [...]struct{ major, minor int64 }{
	{1, 3}, {1, 5}, {1, 7}, {1, 8}, {1, 9}, // null, zero, full, random, urandom
	{5, 0}, {5, 2}, {136, anyNumber}, // tty, ptmx, pts
}

func (s *Set) deviceRules(r *specs.LinuxResources) error {
	for i, d := range r.Devices {
		d.Type, d.Access = cmp.Or(d.Type, "a"), cmp.Or(d.Access, "rwm")
		d.Major, d.Minor = new(*cmp.Or(d.Major, new(anyNumber))), new(*cmp.Or(d.Minor, new(anyNumber)))
		// The filter matches on any access in common, so "r" would admit O_RDWR.
		if d.Allow && strings.Contains(d.Access, "r") != strings.Contains(d.Access, "w") {
			return fmt.Errorf("devices[%d].access %q is not supported; allow \"rw\", then deny the other half", i, d.Access)
		}
		s.devices = append(s.devices, d)
	}
	if len(s.devices) == 0 {
		return nil
	}
	for _, d := range standardDevices {
		s.devices = append(s.devices, specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: &d.major, Minor: &d.minor, Access: "rwm"})
	}
	if _, _, err := cgroup2.DeviceFilter(s.devices); err != nil {
		return fmt.Errorf("devices: %w", err)
	}
	return nil
}

// filterDevices attaches the rules itself, since containerd's manager hides some failures to.
func filterDevices(g cgroup.Group, rules []specs.LinuxDeviceCgroup) error {
	if len(rules) == 0 {
		return nil
	}
	program, license, err := cgroup2.DeviceFilter(rules)
	if err != nil {
		return err
	}
	dir, err := os.Open(string(g))
	if err != nil {
		return err
	}
	defer dir.Close()
	// The filter goes when the group does.
	if _, err := cgroup2.LoadAttachCgroupDeviceFilter(program, license, int(dir.Fd())); err != nil {
		return remedy.For(fmt.Errorf("devices: the rules need root and a kernel with cgroup BPF: %w", err), "run as root, or remove them")
	}
	return nil
}
