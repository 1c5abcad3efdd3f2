package guard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/helper/companion"
	"github.com/contain/contain/internal/sandbox/protect"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// Role is the companion's argv[0].
const Role = "contain-guard"

func init() { companion.Enter(Role, begin) }

const (
	// firstLook spares the shortest runs the watches, which take the kernel milliseconds to remove.
	firstLook = 20 * time.Millisecond
	// pause lets a program finish the file that it is writing.
	pause = 100 * time.Millisecond
	// slowLook is how often the guard looks where inotify cannot tell it, and at a workload that stays busy.
	slowLook = time.Second

	// unknown is an activity that equals no other.
	unknown = math.MaxUint64
)

// A guard is the companion's state. Whoever looks at the workspace holds its lock.
type guard struct {
	sync.Mutex
	*inspector
	parent   companion.Parent
	finished bool

	inotify  *os.File
	watchFD  int
	budget   int              // of watches
	watched  map[string]watch // by directory
	dirs     map[int32]string // the inverse
	settled  map[string]bool  // the directories with obeyed names
	served   served
	next     time.Time // of the look that is due, or zero
	looking  *time.Timer
	sampling *time.Timer

	answers map[int]chan wire.Findings // the last questions that are being worked on, by command
}

// served is what the watches were last set for, if all of them could be.
type served struct {
	found   *protect.Found
	further map[string]uint32 // than its directories
	watches int
}

type watch struct {
	id   int32
	mask uint32
}

func begin(c *wire.Companion, parent companion.Parent) (companion.Service, error) {
	in, err := newInspector(c.Guard)
	if err != nil {
		return nil, err
	}
	g := &guard{inspector: in, parent: parent, watched: map[string]watch{}, dirs: map[int32]string{}, answers: map[int]chan wire.Findings{}}
	if in.Socket != nil {
		in.init = wire.Open[wire.Repair, wire.Repaired](int(in.Socket.Fd()), false)
	}
	in.fail = parent.Fail
	g.Lock()
	defer g.Unlock()
	g.lookIn(firstLook)
	return g, nil
}

// Check is the guard's last look, for a sandbox whose guard has died. It returns
// the sandbox's part of the report. Call it once the workload is dead.
func Check(isolation wire.Isolation) *report.Sandbox {
	if isolation.Watch == nil {
		return isolation.Protections
	}
	sandbox := *isolation.Protections
	in, err := newInspector(isolation.Watch)
	if err != nil {
		sandbox.Unprotected = []report.Unprotected{{Path: isolation.Watch.Tree.Root, Cause: report.LapseUnchecked}}
		return &sandbox
	}
	in.activity = unknown
	in.look(atEnd)
	sandbox.Unprotected = in.lists.Answer(wire.Brief{}, false).Unprotected
	return &sandbox
}

// Findings has the guard look before a command starts, and after it or the workload has ended.
func (g *guard) Findings(question wire.Brief) wire.Findings {
	answer := g.answers[question.Command]
	if answer == nil && !question.Finish {
		return g.answer(question)
	} else if answer == nil {
		answer = make(chan wire.Findings, 1)
		go func() { answer <- g.answer(question) }()
	}
	delete(g.answers, question.Command)
	var late <-chan time.Time
	if question.Finish {
		late = time.After(slowLook)
	}
	select {
	case findings := <-answer:
		return findings
	case <-late: // a large tree takes longer than a companion may be silent
		g.answers[question.Command] = answer
		return wire.Findings{Pending: true, OnlyGuarded: true}
	}
}

func (g *guard) answer(question wire.Brief) wire.Findings {
	g.Lock()
	defer g.Unlock()
	switch {
	case question.Command == 0 && question.Finish:
		g.finished = true
		g.inspector.look(atEnd)
	case question.Command > 0 && !question.Finish && !question.Forget:
		g.lists.Began(question.Command)
		if g.unheard != nil { // so this is the only command, whose list comes first
			slices.Collect(g.lists.All())[0].Unprotected, g.unheard = g.unheard, nil
		}
		g.look(betweenCommands)
		g.commands[question.Command], g.commanded, g.activity = true, true, unknown
	default:
		delete(g.commands, question.Command)
		g.look(betweenCommands)
	}
	if question.Command == wire.Recent {
		g.unheard = nil
	}
	findings := g.lists.Answer(question, false)
	findings.OnlyGuarded = true
	return findings
}

// look inspects the workspace, and arranges to learn of the next change.
func (g *guard) look(when moment) {
	began, told := time.Now(), len(g.told)
	found, unsettled := g.inspector.look(when)
	if len(g.told) > told {
		findings := g.lists.Answer(wire.Brief{}, false)
		findings.OnlyGuarded = true
		g.parent.Tell(findings)
	}
	switch added, complete := g.watch(found); {
	case added || unsettled: // a file may have come before its directory's watch did
		g.lookIn(max(pause, 4*time.Since(began)))
	case !complete:
		g.lookIn(max(slowLook, 20*time.Since(began)))
	}
	g.awaitIdle(g.activity, 5*time.Millisecond)
}

// lookIn has the guard look after a delay, unless it will sooner.
func (g *guard) lookIn(delay time.Duration) {
	due := time.Now().Add(delay)
	if !g.next.IsZero() && g.next.Before(due) {
		return
	}
	g.next = due
	g.looking = g.after(g.looking, delay, func() {
		g.next = time.Time{}
		g.look(whileRunning)
	})
}

// after replaces a timer with one that calls f under the lock.
func (g *guard) after(timer *time.Timer, delay time.Duration, f func()) *time.Timer {
	if timer != nil {
		timer.Stop()
	}
	return time.AfterFunc(delay, func() {
		g.Lock()
		defer g.Unlock()
		if !g.finished {
			f()
		}
	})
}

// awaitIdle looks again once the workload has come to rest, so that the next change
// can be known for one made outside. The guard then sleeps until inotify wakes it.
func (g *guard) awaitIdle(last uint64, delay time.Duration) {
	if g.init == nil || g.Layered || g.activity == 0 {
		return
	}
	g.sampling = g.after(g.sampling, delay, func() {
		switch now := g.repair(nil); {
		case now != unknown && now == g.activity:
		case now != unknown && now == last:
			g.look(whileRunning)
		default:
			g.awaitIdle(now, min(2*delay, slowLook))
		}
	})
}

// What a watch tells of.
const (
	names    = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MOVE_SELF | unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW
	contents = names | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB
)

// watch sets the watches that a look calls for, as far as they go.
func (g *guard) watch(found *protect.Found) (added, complete bool) {
	if g.inotify == nil {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil { // the user has used up their instances
			return false, false
		}
		limit, _ := procfs.ReadFile("/proc/sys/fs/inotify/max_user_watches")
		most, _ := strconv.Atoi(strings.TrimSpace(string(limit)))
		g.inotify, g.watchFD, g.budget = os.NewFile(uintptr(fd), "inotify"), fd, max(most, 8192)/8 // editors need the rest
		go g.listen()
	}
	wanted, order := map[string]uint32{}, []string(nil)
	want := func(dir string, mask uint32) {
		if wanted[dir] == 0 {
			order = append(order, dir)
		}
		wanted[dir] |= mask
	}
	g.wantProtected(found, want)
	if g.served.found == found && g.served.watches == len(g.watched) && maps.Equal(g.served.further, wanted) {
		return false, true
	}
	further := maps.Clone(wanted)
	g.served = served{}
	slices.SortStableFunc(found.Dirs, func(a, b protect.Place) int { return strings.Count(a.Path, "/") - strings.Count(b.Path, "/") })
	for _, dir := range found.Dirs {
		if dir.Zone == protect.Source {
			want(dir.Path, names)
		}
	}
	g.unwatch(func(dir string) bool { return wanted[dir] == 0 })
	complete = true
	failed := false
	for _, dir := range order {
		old, had := g.watched[dir]
		if old.mask == wanted[dir] {
			continue
		} else if !had && len(g.watched) >= g.budget {
			return added, false
		}
		id, err := unix.InotifyAddWatch(g.watchFD, dir, wanted[dir])
		if err == nil {
			g.watched[dir], g.dirs[int32(id)], added = watch{int32(id), wanted[dir]}, dir, true
		}
		complete = complete && !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.ENOMEM)
		failed = failed || err != nil
	}
	if !failed && found == g.last {
		g.served = served{found, further, len(g.watched)}
	}
	return added, complete
}

// wantProtected asks for the watches that covers, patterns, settings and secrets need.
func (g *guard) wantProtected(found *protect.Found, want func(dir string, mask uint32)) {
	last := ""
	for _, c := range g.Covers {
		if dir := path.Dir(c.Path); dir != last {
			want(nearest(dir), names)
			last = dir
		}
	}
	for _, pattern := range slices.Concat(g.Patterns, g.HiddenPatterns) {
		fixed, rest := glob.Split(pattern)
		if rest == "" {
			fixed = path.Dir(fixed)
		}
		want(nearest(path.Clean(fixed)), names)
	}
	g.settled = map[string]bool{}
	for _, s := range found.Settings {
		if s.Zone == protect.Source && !g.exempt(s.Path) {
			want(path.Dir(s.Path), contents)
			if s.Dir {
				want(s.Path, contents)
				g.settled[s.Path] = true
			}
		}
	}
	for name := range g.readable {
		want(path.Dir(name), contents)
	}
}

func (g *guard) unwatch(unwanted func(dir string) bool) {
	for dir, w := range g.watched {
		if unwanted(dir) {
			_, _ = unix.InotifyRmWatch(g.watchFD, uint32(w.id)) // it has gone already if its directory has
			delete(g.watched, dir)
			delete(g.dirs, w.id)
		}
	}
}

// nearest returns dir, or the first directory above it that exists.
func nearest(dir string) string {
	for len(dir) > 1 && protect.VersionOf(dir).Mode&unix.S_IFMT != unix.S_IFDIR {
		dir = path.Dir(dir)
	}
	return dir
}

func (g *guard) listen() {
	buffer := make([]byte, 32<<10)
	for {
		n, err := g.inotify.Read(buffer)
		if err != nil {
			g.fail(err)
		}
		g.Lock()
		for rest := buffer[:n]; len(rest) > 0 && !g.finished; {
			id, mask, end := binary.NativeEndian.Uint32(rest), binary.NativeEndian.Uint32(rest[4:]), unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(rest[12:])
			g.changed(int32(id), mask, string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")))
			rest = rest[end:]
		}
		g.Unlock()
	}
}

// changed takes one event. A cover is mounted again at once, and the rest is left to a look.
func (g *guard) changed(id int32, mask uint32, name string) {
	dir, known := g.dirs[id]
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		g.unwatch(func(string) bool { return true })
		g.lookIn(0)
		return
	case !known:
		return
	case mask&unix.IN_IGNORED != 0:
		delete(g.watched, dir)
		delete(g.dirs, id)
		g.lookIn(pause)
		return
	case mask&unix.IN_MOVE_SELF != 0:
		g.unwatch(func(watched string) bool { return glob.Beneath(watched, dir) })
		g.lookIn(pause)
		return
	}
	full := path.Join(dir, name)
	affected := func(c wire.Cover) bool { return glob.Beneath(c.Path, full) }
	matches := func(pattern string) bool { return glob.Match(pattern, full) }
	switch isDir := mask&unix.IN_ISDIR != 0; {
	case name != "" && slices.ContainsFunc(g.Covers, affected):
		g.repair(g.wanted(affected))
		g.lookIn(pause)
	case protect.Notable(full), g.settled[dir], slices.Contains(g.tree.Obeyed, full),
		slices.ContainsFunc(g.Patterns, matches), slices.ContainsFunc(g.HiddenPatterns, matches):
		g.lookIn(g.rest)
	case name == ".git", isDir && mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0 && protect.ZoneOf(name) == protect.Source:
		g.lookIn(max(pause, 10*g.rest))
	}
}
