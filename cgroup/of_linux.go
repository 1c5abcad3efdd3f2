package cgroup

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/contain/contain/internal/procfs"
)

// Of returns the group of another process.
func Of(pid int) (Group, error) {
	memberships, err := procfs.ReadFile("/proc/" + strconv.Itoa(pid) + "/cgroup")
	if err != nil {
		return "", err
	}
	table, err := procfs.Mounts()
	if err != nil {
		return "", err
	}
	if member, ok := unifiedPath(string(memberships)); ok {
		for _, m := range slices.Backward(unifiedMounts(table)) {
			if hidden, _, _ := m.route(member); hidden > 0 {
				continue // only the caller's own group can be searched for
			}
			if g, ok := m.locate(member); ok {
				return g, nil
			}
		}
	}
	return "", fmt.Errorf("no cgroup v2 mount shows the cgroup of process %d", pid)
}
