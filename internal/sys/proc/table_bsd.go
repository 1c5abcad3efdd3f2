//go:build darwin || freebsd

package proc

// tableOf makes a table of processes that have all been read.
func tableOf(list []Info) Table {
	pids, byPID := make([]int, len(list)), make(map[int]Info, len(list))
	for i, p := range list {
		pids[i], byPID[p.PID] = p.PID, p
	}
	return Table{PIDs: pids, Find: func(pid int) (Info, bool) {
		p, ok := byPID[pid]
		return p, ok
	}}
}
