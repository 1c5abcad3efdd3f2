// Package ownerless finds and ends workloads whose host and supervisor are both dead.
package ownerless

import (
	"errors"
	"fmt"
	"os"
)

// ErrOwned is matched by the error for a cgroup that someone still answers for.
var ErrOwned = errors.New("its cgroup still has an owner")

// ErrIncomplete is matched by the error for a workload that has no cgroup by
// which all of it can be found.
var ErrIncomplete = errors.New("some of its processes may still be running")

var errNoCgroup = fmt.Errorf("it had no cgroup, so %w", ErrIncomplete)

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
