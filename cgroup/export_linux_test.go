package cgroup

import "testing"

// WithoutKillFile plays a kernel from before cgroup.kill.
func WithoutKillFile(t *testing.T) {
	saved := killFile
	t.Cleanup(func() { killFile = saved })
	killFile = "cgroup.absent"
}

// KillAtBirth plays a kernel that kills what is cloned into a group.
func KillAtBirth(t *testing.T, kill func(pid int)) {
	saved := stillborn
	t.Cleanup(func() { stillborn = saved })
	stillborn = func(pid int) bool { kill(pid); return true }
}

// Stillborn is the test for a child that was killed at birth.
func Stillborn(pid int) bool { return stillborn(pid) }
