// Package scope asks systemd for a cgroup to manage: a transient scope unit with
// its subtree delegated. Root asks the system manager, and anyone else their own
// user manager. It uses the manager's private socket, so it needs no message bus
// and never starts one.
package scope
