// Package registry lets one user's processes find that user's named workloads,
// with no daemon.
//
// Each run of a workload has a directory:
//
//	STATE/workloads/lock            held while an entry is added or removed
//	STATE/workloads/ID.NAME/lock    held by the supervisor, and its keeper, until the workload has ended
//	STATE/workloads/ID.NAME/record  a Record, replaced atomically
//	STATE/workloads/ID.NAME/control the socket on which the supervisor answers
//	STATE/workloads/ID.NAME/log.N   the output, if it is logged
//	STATE/workloads/descriptions/ID.NAME  its settings, for a restart
//
// A workload is live exactly while its lock is held. The kernel releases that
// when its holders die or the machine stops, and no PID comes into it. As the
// name is part of the path, a workload whose record is damaged still holds its
// name and can still be stopped.
//
// The supervisor imports this package, so on Unix it must not import net or
// path/filepath.
package registry
