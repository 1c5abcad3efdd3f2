package waits

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/report"
)

const (
	// spinWatch is how long a thread must go without sleeping to count as spinning.
	spinWatch  = 50 * time.Millisecond
	maxHolders = 8
	maxThreads = 512
)

// A scene is one look at a workload. It reads each table of the kernel's at most once.
type scene struct {
	Query
	deadline time.Time
	listed   map[int]report.Process

	members          map[int]bool
	inside, outside  openFiles
	everywhere       bool // holders are looked for outside the workload too
	wantedEverywhere bool
	locks            []byte
	sockets          map[string]sockets // by network namespace
}

// search calls found for each process whose wait it can name, and again if it learns more.
func search(processes []report.Process, q Query, deadline time.Time, found func(int, *report.Wait)) {
	s := &scene{Query: q, deadline: deadline, listed: map[int]report.Process{}, sockets: map[string]sockets{}}
	for _, p := range processes {
		s.listed[p.PID] = p
	}
	running, unexplained := map[int]activity{}, []int{}
	var lastSeenRunning time.Time
	for i, p := range processes {
		if s.late() || p.State == report.Stopped {
			continue
		}
		threads := readThreads(p.PID)
		if a := activityOf(p.PID, threads); len(a.switches) > 0 {
			running[i], lastSeenRunning = a, time.Now()
		}
		s.wantedEverywhere = false
		found(i, s.explain(p.PID, threads))
		if s.wantedEverywhere {
			unexplained = append(unexplained, i)
		}
	}
	time.Sleep(time.Until(lastSeenRunning.Add(spinWatch)))
	spinning := map[int]bool{}
	for i, before := range running {
		if s.late() {
			return
		}
		pid := processes[i].PID
		threads := readThreads(pid)
		if spinning[i] = before.spunUntil(activityOf(pid, threads)); spinning[i] {
			found(i, &report.Wait{Kind: report.WaitSpinning})
		} else if wait := s.explain(pid, threads); wait != nil { // it was only passing through
			found(i, wait)
		}
	}
	// The rest of the machine comes last, since it may be large.
	s.everywhere = true
	for _, i := range unexplained {
		if pid := processes[i].PID; !spinning[i] && !s.late() {
			if wait := s.explain(pid, readThreads(pid)); wait != nil {
				found(i, wait)
			}
		}
	}
}

func (s *scene) late() bool { return time.Now().After(s.deadline) }

// An activity is what tells a process that computes from one that wakes up often.
type activity struct {
	at       time.Time
	cpu      time.Duration
	switches map[string]string // of each running thread, how often it has gone to sleep
}

func activityOf(pid int, threads []thread) activity {
	a := activity{at: time.Now(), switches: map[string]string{}}
	for _, t := range threads {
		if t.call == running {
			a.switches[t.dir] = field(read(t.dir+"status"), "\nvoluntary_ctxt_switches:")
		}
	}
	if len(a.switches) > 0 {
		stat, _ := procfs.ReadStat(pid)
		a.cpu = stat.CPU
	}
	return a
}

// spunUntil does not go by processor time alone, of which a busy machine gives
// little, nor by one thread alone, since runtimes move work between them.
func (a activity) spunUntil(now activity) bool {
	for thread, switches := range now.switches {
		if switches != "" && a.switches[thread] == switches {
			return true
		}
	}
	return now.cpu-a.cpu >= now.at.Sub(a.at)*3/4
}

// explain picks the most telling of the waits of a process's threads.
func (s *scene) explain(pid int, threads []thread) *report.Wait {
	var waits []report.Wait
	onlyLocks := len(threads) > 0 && len(threads) < maxThreads
	for _, t := range threads {
		waits = append(waits, s.waitsOf(pid, t)...)
		onlyLocks = onlyLocks && t.call == futex
	}
	switch {
	case len(waits) > 0:
	case onlyLocks && len(threads) == 1 && threads[0].args[3] != 0: // its timeout
		return &report.Wait{Kind: report.WaitTimer}
	case onlyLocks:
		return &report.Wait{Kind: report.WaitThreads}
	default:
		return nil
	}
	best := slices.MaxFunc(waits, func(a, b report.Wait) int { return weight(pid, a) - weight(pid, b) })
	for _, wait := range waits {
		if weight(pid, wait) > weightOfChild {
			best.Others++
		}
	}
	best.Others = max(0, best.Others-1)
	return &best
}

const weightOfChild = 3

func weight(pid int, w report.Wait) int {
	switch {
	case w.Kind == report.WaitSignal: // many runtimes keep a thread for them
		return 0
	case w.Kind == report.WaitTimer:
		return 1
	case w.Kind == report.WaitPipe && len(w.Holders) == 1 && w.Holders[0].PID == pid: // perhaps between its threads
		return 2
	case w.Kind == report.WaitChild:
		return weightOfChild
	case w.Operation == "accept":
		return 4
	case w.Kind == report.WaitLock:
		return 8
	case slices.ContainsFunc(w.Holders, func(h report.Holder) bool { return h.Escaped }):
		return 7
	case w.Operation == "write":
		return 6
	default:
		return 5
	}
}

func (s *scene) waitsOf(pid int, t thread) []report.Wait {
	switch t.call {
	case reading, writing, accepting, connecting:
		if wait := s.onDescriptor(pid, t.descriptor(pid), t.call.operation()); wait != nil {
			return []report.Wait{*wait}
		} else if t.guessed != "" {
			return []report.Wait{{Kind: t.guessed, Operation: t.call.operation()}}
		}
	case polling, selecting, epolling:
		return s.onSeveral(pid, t)
	case openingFIFO:
		return []report.Wait{{Kind: report.WaitPipe, Operation: "open"}}
	case locking:
		return []report.Wait{s.onLock(pid, t)}
	case reaping:
		return []report.Wait{{Kind: report.WaitChild, Holders: s.name(t.awaitedChildren(pid))}}
	case pausing:
		if stat, _ := procfs.ReadStat(pid); stat.Threads == 1 {
			return []report.Wait{{Kind: report.WaitSignal, Holders: s.name(procfs.Children(pid))}}
		}
	case sleeping:
		return []report.Wait{{Kind: report.WaitTimer}}
	case futex:
		if t.onSharedMemory(pid) {
			return []report.Wait{{Kind: report.WaitShared}}
		}
	case unknown, running:
	}
	return nil
}

// onSeveral leaves out the pipes with which an event loop wakes itself.
func (s *scene) onSeveral(pid int, t thread) (waits []report.Wait) {
	watched, known := t.watched(pid)
	for _, w := range watched {
		if s.late() {
			return waits
		}
		wait := s.onDescriptor(pid, w.fd, w.operation)
		if wait != nil && (len(wait.Holders) != 1 || wait.Holders[0].PID != pid) {
			waits = append(waits, *wait)
		}
	}
	// A loop hears of its children through its own pipe, so with those the timeout may be beside the point.
	if len(waits) == 0 && known && t.timed && (len(watched) == 0 || len(procfs.Children(pid)) == 0) {
		return []report.Wait{{Kind: report.WaitTimer}}
	}
	return waits
}

// name describes the first few of pids that are alive, those that escaped first.
func (s *scene) name(pids []int) (holders []report.Holder) {
	slices.Sort(pids)
	for _, pid := range slices.Compact(pids) {
		if p, ok := s.listed[pid]; ok {
			holders = append(holders, report.Holder{PID: pid, Name: p.Name, Escaped: p.Escaped})
		} else if len(holders) < maxHolders {
			if stat := procfs.Look(pid, 0); stat.Alive() {
				holders = append(holders, report.Holder{PID: pid, Name: stat.Name, Outside: !s.workload()[pid]})
			}
		}
	}
	escaped := slices.DeleteFunc(slices.Clone(holders), func(h report.Holder) bool { return !h.Escaped })
	holders = slices.Concat(escaped, slices.DeleteFunc(holders, func(h report.Holder) bool { return h.Escaped }))
	if len(holders) == 0 {
		return nil
	}
	return holders[:min(len(holders), maxHolders)]
}

func (s *scene) workload() map[int]bool {
	if s.members == nil {
		s.members = map[int]bool{}
		for _, pid := range slices.AppendSeq(s.Members(), maps.Keys(s.listed)) {
			s.members[pid] = true
		}
	}
	return s.members
}

func dirOf(pid int) string { return "/proc/" + strconv.Itoa(pid) + "/" }

// read returns nothing for a file that has gone or is not ours to read.
func read(name string) []byte {
	data, _ := procfs.ReadFile(name)
	return data
}

// list returns at most limit names, or all if that is not positive.
func list(dir string, limit int) []string {
	f, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(limit) // a part is the best there is of an exiting process
	return names
}

// field returns the rest of the line after key.
func field(data []byte, key string) string {
	_, rest, _ := bytes.Cut(data, []byte(key))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return strings.TrimSpace(string(value))
}
