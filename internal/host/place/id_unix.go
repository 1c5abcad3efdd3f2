//go:build unix

package place

import (
	"fmt"
	"math/rand/v2"
)

// uniqueID tells one workload's cgroup or mark from every other's.
func uniqueID() string { return fmt.Sprintf("%016x", rand.Uint64()) }
