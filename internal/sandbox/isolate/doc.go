// Package isolate starts a program in namespaces and under restrictions. It is
// the half of the sandbox that runs in the supervisor: it decides nothing, and
// carries out a [wire.Plan] that package sandbox made in the host.
//
// Go cannot run code between fork and exec, so the work is done by a helper,
// the running executable in another role:
//
//	supervisor ── helper, as PID 1 ── leader     with a PID namespace
//	supervisor ── helper, then the leader        without one
//
// Landlock, seccomp and capabilities belong to a thread. The helper restricts
// its main thread, and forks or execs from there.
package isolate
