// Package limits enforces the OCI runtime specification's LinuxResources on a
// cgroup of version 2. Every setting is either written or refused by name; none
// is skipped.
//
// It departs from container runtimes in two ways, so that a memory limit bounds
// the group as a whole. With a limit and no memory.swap, the group gets no swap;
// and when the kernel kills for that limit, it kills every process in the group.
// The keys memory.swap.max and memory.oom.group of Unified override these.
package limits
