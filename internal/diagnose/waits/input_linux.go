package waits

import (
	"slices"
	"strings"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/report"
)

// maxReaders is how many processes [ForInput] looks at. A command with more is at work.
const maxReaders = 64

// ForInput reports whether leader or a descendant waits to read input, while none of them runs.
// The input is a pipe, named as in /proc/PID/fd, or if that is empty a terminal.
// The number that it returns changes whenever they read or write.
func ForInput(leader int, pipe string) (waiting bool, activity uint64) {
	pids := []int{leader}
	for s := range procfs.Descendants(leader) {
		if pids = append(pids, s.PID); len(pids) > maxReaders {
			return false, 0
		}
	}
	busy := false
	for _, pid := range pids {
		activity += uint64(pid) + procfs.Transferred(pid)
		isInput := func(fd int) bool {
			target := openFile{pid, fd}.target()
			if pipe != "" {
				return target == pipe
			}
			return target == "/dev/tty" || strings.HasPrefix(target, "/dev/pts/")
		}
		for _, t := range readThreads(pid) {
			switch t.call {
			case running:
				busy = true
			case reading:
				waiting = waiting || isInput(t.descriptor(pid)) || (pipe == "" && t.guessed == report.WaitTerminal)
			case polling, selecting, epolling:
				watches, _ := t.watched(pid)
				waiting = waiting || slices.ContainsFunc(watches, func(w watch) bool { return w.operation == "read" && isInput(w.fd) })
			default:
			}
		}
	}
	return waiting && !busy, activity
}
