// Package ownerless finds and ends workloads whose host and supervisor are both dead.
package ownerless

import (
	"errors"
	"os"
)

// ErrOwned is matched by the error for a cgroup that someone still answers for.
var ErrOwned = errors.New("its cgroup still has an owner")

// ErrIncomplete says that a workload had nothing but its supervisor to hold it.
var ErrIncomplete = errors.New("it had no cgroup, so some of its processes may still be running")

// A Cgroup is an ownerless workload's.
type Cgroup struct {
	Dir       string
	Processes int
	Err       error // why it could not be ended
}

// Exists reports whether the cgroup at dir, which may be empty, is still there.
func Exists(dir string) bool {
	_, err := os.Stat(dir)
	return err == nil
}
