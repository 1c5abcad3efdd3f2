package sandbox

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sandbox/isolate"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
)

// Probe finds out what this machine offers, by trying.
func Probe() (machine Machine, ok bool) { return probe(true, nil), true }

// probe tries namespaces if it is told to or has cause for doubt. A trial costs
// as much as the launch, and a launch that was wrong to hope fails closed.
func probe(thorough bool, mounts []procfs.Mount) Machine {
	machine := Machine{Landlock: landlockABI(), NoSeccomp: isolate.CheckSeccomp()}
	if thorough || machine.Landlock == 0 || namespacesInDoubt(mounts) {
		machine.NoNamespaces = isolate.Try(&wire.Plan{PIDNamespace: true, Sandbox: &wire.Sandbox{
			NetworkNamespace: true,
			Mounts: []wire.Mount{
				{Kind: wire.Scaffold, Target: "/"},
				{Kind: wire.Terminals, Target: "/dev/pts"},
				{Kind: wire.Proc, Target: "/proc"},
			},
		}})
	}
	return machine
}

// namespacesInDoubt looks for the ways in which hosts are known to forbid them.
func namespacesInDoubt(mounts []procfs.Mount) bool {
	if mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); err != nil || mode != 0 {
		return true
	}
	setting := func(name string) string {
		value, _ := procfs.ReadFile("/proc/" + name)
		return strings.Join(strings.Fields(string(value)), " ")
	}
	for _, kind := range []string{"user", "mnt", "pid", "ipc", "net"} {
		if limit := setting("sys/user/max_" + kind + "_namespaces"); limit == "0" || limit == "" {
			return true
		}
	}
	// A new /proc may not show what the old one hides, and neither a chroot nor
	// the initial RAM disk can be pivoted from.
	masked := slices.ContainsFunc(mounts, func(m procfs.Mount) bool {
		return glob.Beneath(m.Point, "/proc") && m.Point != "/proc" && m.Point != "/proc/sys/fs/binfmt_misc"
	})
	rooted := slices.ContainsFunc(mounts, func(m procfs.Mount) bool { return m.Point == "/" && m.Type != "rootfs" })
	return masked || !rooted ||
		setting("self/uid_map") != "0 0 4294967295" ||
		setting("sys/kernel/unprivileged_userns_clone") == "0" ||
		setting("sys/kernel/apparmor_restrict_unprivileged_userns") == "1"
}
