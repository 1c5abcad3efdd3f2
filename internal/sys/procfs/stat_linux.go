package procfs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"
)

// tick is USER_HZ, which is 100 on every architecture that Go supports.
const tick = 10 * time.Millisecond

// The kernel's PF_EXITING and PF_FORKNOEXEC.
const (
	exiting    = 0x4
	forkNoExec = 0x40
)

// Stat is one reading of /proc/PID/stat.
type Stat struct {
	PID, Parent, Group, Session int

	Name     string
	State    byte
	Threads  int
	Execed   bool          // it has called exec since it was forked
	Exiting  bool          // its main thread has begun to exit
	CPU      time.Duration // its own time
	ChildCPU time.Duration // the time of the children it has waited for
	Resident int64         // bytes
	Start    uint64        // ticks after boot; with PID, it names one process

	Hidden bool // it exists, but only PID and Parent are known
}

// Alive reports whether any thread still runs. A process whose main thread has
// exited looks like a zombie until its last one does.
func (s Stat) Alive() bool {
	return (s.State != 'Z' && s.State != 'X') || s.Threads > 1
}

// Current reports whether s.PID still names the process that s was read from.
func (s Stat) Current() bool {
	now, err := ReadStat(s.PID)
	return err == nil && now.Start == s.Start
}

// ReadStat reads the status of pid.
func ReadStat(pid int) (Stat, error) {
	data, err := ReadFile(path(pid, "stat"))
	if err != nil {
		return Stat{}, err
	}
	return ParseStat(data)
}

// Look is [ReadStat] for a process that was listed as a child of parent, or as a
// member of a cgroup. One that exists but cannot be read is Hidden, and one that
// has gone is not Alive.
func Look(pid, parent int) Stat {
	s, err := ReadStat(pid)
	switch {
	case err == nil:
		return s
	case pid <= 0 || errors.Is(syscall.Kill(pid, 0), syscall.ESRCH):
		return Stat{State: 'X'}
	}
	return Stat{PID: pid, Parent: parent, Hidden: true}
}

// ParseStat parses the content of a stat file.
func ParseStat(data []byte) (Stat, error) {
	// The name may hold anything, parentheses included.
	open, end := bytes.IndexByte(data, '('), bytes.LastIndexByte(data, ')')
	if open < 1 || end < open {
		return Stat{}, errors.New("procfs: malformed stat file")
	}
	const first, last = 3, 24 // as proc_pid_stat(5) numbers the fields
	fields := bytes.Fields(data[end+1:])
	if len(fields) <= last-first {
		return Stat{}, errors.New("procfs: short stat file")
	}
	pid, err := strconv.Atoi(string(data[:open-1]))
	number := func(n int) int64 {
		value, bad := strconv.ParseInt(string(fields[n-first]), 10, 64)
		if bad != nil {
			err = bad
		}
		return value
	}
	s := Stat{
		PID:      pid,
		Name:     string(data[open+1 : end]),
		State:    fields[0][0],
		Parent:   int(number(4)),
		Group:    int(number(5)),
		Session:  int(number(6)),
		Execed:   number(9)&forkNoExec == 0,
		Exiting:  number(9)&exiting != 0,
		CPU:      time.Duration(number(14)+number(15)) * tick,
		ChildCPU: time.Duration(number(16)+number(17)) * tick,
		Threads:  int(number(20)),
		Start:    uint64(number(22)),
		Resident: number(24) * int64(os.Getpagesize()),
	}
	if err != nil {
		return Stat{}, fmt.Errorf("procfs: malformed stat file: %w", err)
	}
	return s, nil
}
