// Package companion runs helpers that live beside a workload, such as a
// sandbox's network gateway.
//
// A companion is the supervisor's child, started before the leader and not
// waited for. It is outside the workload's cgroup and namespaces, and is no
// member: it gets no stop signal, and counts towards no limit or usage. When the
// workload is gone it passes on what that left, gives its findings for the one
// result, and exits. It also exits if the supervisor dies. If it dies first, the
// workload is stopped and the result says why.
//
// To add one, give [wire.Companion] a field for its settings, have the host
// append to [wire.Start.Companions], and call [Enter] from an init function of a
// package that the host imports. A companion that needs something from inside
// the sandbox gets one end of a socket pair from the host, and the sandbox's
// init the other. It must start no process.
package companion
