package proc

// Args returns the arguments of pid, or nil if they cannot be readArgs. Past limit
// bytes they are cut short, and end in "…".
func Args(pid, limit int) []string {
	args := readArgs(pid, limit)
	for i, arg := range args {
		if len(arg) > limit {
			return append(args[:i:i], arg[:max(limit, 0)]+"…")
		}
		limit -= len(arg) + 1
	}
	return args
}
