package procfs

import (
	"bytes"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// LastRun returns a time after which no thread of these processes has run. If the kernel
// does not tell, that is now. The calling goroutine must be locked to its thread.
func LastRun(pids []int) time.Time {
	latest := map[int]time.Duration{} // by processor, since each has a clock of its own
	for _, pid := range pids {
		threads := Names(path(pid, "task"))
		if len(threads) == 0 {
			return time.Now()
		}
		for _, thread := range threads {
			dir := path(pid, "task/"+thread)
			processor, resting := restingOn(dir)
			ran, known := lastScheduled(dir)
			if !resting || !known {
				return time.Now()
			}
			latest[processor] = max(latest[processor], ran)
		}
	}

	// A processor's clock is read by running on it. It is never faster than the real one.
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return time.Now()
	}
	defer unix.SchedSetaffinity(0, &allowed) //nolint:errcheck // it was allowed a moment ago
	last := time.Unix(0, 0)
	for processor, ran := range latest {
		var only unix.CPUSet
		only.Set(processor)
		err := unix.SchedSetaffinity(0, &only)
		now, known := lastScheduled("/proc/thread-self")
		if err != nil || !known {
			return time.Now()
		}
		if at := time.Now().Add(ran - now); at.After(last) {
			last = at
		}
	}
	return last
}

// restingOn returns the processor on which a thread last ran, and reports whether it is idle.
func restingOn(thread string) (processor int, resting bool) {
	const processorField = 36 // after the name
	stat, _ := ReadFile(thread + "/stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= processorField {
		return 0, false
	}
	processor, err := strconv.Atoi(string(fields[processorField]))
	return processor, err == nil && !bytes.ContainsAny(fields[0], "RD")
}

// lastScheduled returns when a thread last ran, by its processor's clock.
func lastScheduled(thread string) (at time.Duration, known bool) {
	sched, _ := ReadFile(thread + "/sched")
	_, rest, _ := bytes.Cut(sched, []byte("\nse.exec_start"))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	at, err := time.ParseDuration(string(bytes.Trim(line, " :")) + "ms")
	return at, err == nil && at > 0
}
