// Package linux is the cgroup, systemd and subreaper back ends. In each, the
// supervisor adopts every orphan; in the first two, a cgroup holds them as well.
package linux
