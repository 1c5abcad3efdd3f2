// Package gauntlet tries every way of escaping a workload against every way of
// ending it. A cell passes if no process, zombie or cgroup is left at the instant
// contain returns or, where contain was killed, within a bounded wait.
package gauntlet
