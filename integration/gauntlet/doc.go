// Package gauntlet tries every way of escaping a workload against every way of
// ending it. A cell passes if no process, zombie or cgroup is left at the instant
// contain returns or, where contain was killed, within a bounded wait.
//
// The hard gauntlet does so under a hardship, such as a limit that has been reached.
package gauntlet
