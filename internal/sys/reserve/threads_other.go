//go:build !linux

package reserve

// Roomy reports true: these systems do not count threads against a limit on processes.
func Roomy() bool { return true }

func startThreads(int) {}

func lockOnce() {}
