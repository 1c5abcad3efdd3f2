// Package private is the supervisor's part in a private workload, and the companion that
// holds its namespaces. The host's part is in package host, and the way out in package gateway.
//
// A Go program cannot join a user namespace. So the holder is born in the namespaces, and
// starts the leader and every guest on request. It gives them to its own parent, with
// CLONE_PARENT, so that to the supervisor they are children like any other.
package private
