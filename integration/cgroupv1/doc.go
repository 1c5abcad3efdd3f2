// Package cgroupv1 tests limits on a machine whose controllers are on cgroup v1, alone or beside v2.
package cgroupv1
