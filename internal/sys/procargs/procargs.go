// Package procargs reads the command line of another process.
package procargs

// Read returns the arguments of pid, or nil if they cannot be read. Past limit
// bytes they are cut short, and end in "…".
func Read(pid, limit int) []string {
	args := read(pid, limit)
	for i, arg := range args {
		if len(arg) > limit {
			return append(args[:i:i], arg[:max(limit, 0)]+"…")
		}
		limit -= len(arg) + 1
	}
	return args
}
