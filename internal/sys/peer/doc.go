// Package peer tells whether the process at the other end of a Unix socket is in a
// sandbox that this one is not in.
//
// The kernel does not show a process's Landlock domain, so every sandbox bears a
// mark that it cannot shed: it has no_new_privs, and a hard RLIMIT_LOCKS one lower
// than that of its maker. Linux has not enforced that limit since 2.4.
package peer
