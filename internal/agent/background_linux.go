package agent

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// maxFollowed is how many of one command's background processes are followed.
const maxFollowed = 8

// A background is a process that a command has left running.
type background struct {
	report.Process // as commands see it

	of    *command
	pidfd int // or -1 if it had gone before it could be held
}

// follow holds the topmost processes that c has left, so that their ends can be told.
func (s *session) follow(c *command) {
	s.mu.Lock()
	s.unwatched = true
	s.mu.Unlock()
	left := c.cmd.Result.Leftovers
	job, err := named.Inspect(context.Background(), s.job)
	if err != nil {
		return
	}
	outer := map[int]int{}
	for _, p := range job.Processes {
		outer[innerPID(p.PID)] = p.PID
	}
	var found []background
	for _, p := range left {
		if len(found) == maxFollowed || slices.ContainsFunc(left, func(parent report.Process) bool { return parent.PID == p.Parent }) {
			continue
		}
		b := background{Process: report.Process{PID: p.PID, Name: p.Name}, of: c, pidfd: -1}
		if pid, listed := outer[p.PID]; listed {
			if b.pidfd, err = unix.PidfdOpen(pid, 0); err != nil && err != unix.ESRCH { //nolint:errorlint // a bare errno
				continue
			}
		} else if len(job.Processes) >= maxListed { // it may only be missing from so long a list
			continue
		}
		found = append(found, b)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.background = append(s.background, found...)
}

// endings tells of the background processes, and the commands that no call is waiting for, that have ended since the last result.
func (s *session) endings() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	notes, ended := s.untold, 0
	s.untold = nil
	s.background = slices.DeleteFunc(s.background, func(b background) bool {
		how := b.ending()
		if how == "" {
			return false
		}
		if ended++; ended <= maxNotes {
			notes = append(notes, fmt.Sprintf("The background process %s, from %s, %s.%s", b.Process, b.of.id, how, b.of.lastWords()))
		}
		return true
	})
	if ended > maxNotes {
		notes = append(notes, fmt.Sprintf("%d more background processes have ended.", ended-maxNotes))
	}
	for _, q := range s.questions {
		if !q.mentioned {
			q.mentioned = true
			notes = append(notes, fmt.Sprintf("The user has yet to answer a question about %s (%s). %s read_output has its output.", q.of.id, title(q.of.line), q.of.outcome()))
		}
	}
	for _, c := range s.commands {
		if c.waiters == 0 && !c.mentioned && c.ended() {
			c.mentioned = true
			notes = append(notes, fmt.Sprintf("Command %s has ended. %s Poll it for its last output.", c.id, c.outcome()))
		}
	}
	return notes
}

func (c *command) lastWords() string {
	if last := c.output.last(); last != "" {
		return " The output of " + c.id + " ends with: " + strconv.Quote(last)
	}
	return ""
}

// ending says how the process has ended, and lets go of it. It is empty while the process runs.
func (b background) ending() string {
	if b.pidfd < 0 {
		return "has ended"
	}
	polled := []unix.PollFd{{Fd: int32(b.pidfd), Events: unix.POLLIN}}
	if n, _ := unix.Poll(polled, 0); n <= 0 {
		return ""
	}
	defer unix.Close(b.pidfd)
	// The status is known once it has been reaped, which is a hang-up, and since Linux 6.15.
	const reaping = 20 * time.Millisecond
	polled[0].Events = 0
	_, _ = unix.Poll(polled, int(reaping.Milliseconds()))
	info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
	err := unix.IoctlPidfdInfo(b.pidfd, &info)
	switch status := syscall.WaitStatus(info.Exit_code); {
	case err != nil || info.Mask&unix.PIDFD_INFO_EXIT == 0:
		return "has ended"
	case status.Signaled():
		return "has died of " + unix.SignalName(status.Signal())
	default:
		return "has exited with code " + strconv.Itoa(status.ExitStatus())
	}
}

// innerPID returns the number by which commands in the sandbox know a process, or else pid.
func innerPID(pid int) int {
	numbers := func(pid int) []string { return strings.Fields(string(procfs.Status(pid, "NSpid"))) }
	if theirs, depth := numbers(pid), len(numbers(os.Getpid())); len(theirs) > depth {
		pid, _ = strconv.Atoi(theirs[depth])
	}
	return pid
}
