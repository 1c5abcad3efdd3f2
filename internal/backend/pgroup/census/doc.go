// Package census finds the processes of a workload that no kernel object holds
// together. A process is a member if
//
//   - it was one at an earlier count,
//   - its parent is one, or on macOS was one,
//   - a member leads its process group or its session, or
//   - it has inherited the workload's mark in its environment.
//
// So a process is missed if it leaves the group, loses its parent and hides its
// environment, all between two counts.
package census
