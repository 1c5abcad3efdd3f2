// Package darwin lists, identifies, signals and waits for processes on macOS,
// without cgo.
//
// macOS has no handle to a process, and nothing that holds a tree together but
// the process group. A [Process] is therefore a description that includes the
// start time, and its methods check that the PID still names that process.
//
// The package is untested on macOS: it is only compiled.
package darwin
