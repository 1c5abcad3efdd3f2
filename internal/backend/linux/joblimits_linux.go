package linux

import (
	"cmp"
	"context"
	"maps"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A job's limit on memory or processes ends the command that reached it, and not the job.
// The kernel counts each strike of a limit but does not say whom it hit, so that is worked out here.

// strikes counts the kills for a job's limit on memory, and the forks that its limit on processes has refused.
type strikes struct{ kills, refusals uint64 }

// jobLimits knows the commands that a job's limits can strike.
type jobLimits struct {
	prepared sync.Once

	mu       sync.Mutex
	commands map[*command]strikes // as they were at its launch
	blamed   strikes
	refusals uint64 // in the commands' own cgroups
	ooms     uint64 // times that the job's own limit was reached, at the last kill that was blamed
}

// strikes must be called with the lock held.
func (l *launcher) strikes() (now strikes) {
	limits, m := &l.limits, &l.tree.meter
	if !m.limited {
		return now
	}
	now.kills = m.counters("memory.events")["oom_kill"]
	if m.counters("memory.events.local")["oom"] == limits.ooms { // so any new kill was for another limit
		limits.blamed.kills = now.kills
	}
	if local := m.counters("pids.events.local"); local != nil {
		now.refusals = local["max"]
		return now
	}
	// Older kernels count a refusal where it happened, which can be a cgroup that has gone since.
	for c := range limits.commands {
		if n := c.refusedHere(); n > c.refusals && c.meter.counters("pids.max")[""] == 0 {
			limits.refusals, c.refusals = limits.refusals+n-c.refusals, n
		}
	}
	now.refusals = limits.refusals + l.tree.refusedHere()
	return now
}

// refusedHere counts the refused forks of the tree's own two cgroups.
func (t *tree) refusedHere() uint64 {
	if t.group == "" {
		return 0
	}
	leaf, _ := t.leaf.Counters("pids.events") // it may lack the controller
	return t.meter.counters("pids.events")["max"] + leaf["max"]
}

// watchRefusals looks for a culprit whenever a fork is refused in t, until ctx is done.
func (l *launcher) watchRefusals(ctx context.Context, t *tree) {
	for _, group := range []cgroup.Group{cmp.Or(t.meter.v1.pids, t.group), t.leaf} {
		go group.Await(ctx, "pids.events", func(events map[string]uint64) bool { //nolint:errcheck // it may lack the controller
			if events["max"] > 0 {
				l.blame(nil, nil)
			}
			return false
		})
	}
}

// track comes before a command's launch.
func (l *launcher) track(c *command) {
	limits := &l.limits
	if t := l.tree; t.meter.limited {
		limits.prepared.Do(func() {
			// Without the controller the file is missing. The job's supervisor kills the rest if the job is to blame.
			_ = procfs.WriteFile(t.group.File("memory.oom.group"), "0")
			l.watchRefusals(l.phases.Grace, t)
		})
		if c.group != "" {
			l.watchRefusals(c.ctx, c.tree)
		}
	}
	limits.mu.Lock()
	defer limits.mu.Unlock()
	if limits.commands == nil {
		limits.commands = map[*command]strikes{}
	}
	limits.commands[c] = l.strikes()
}

// untrack follows a command's end. A kill that no command has answered for is then the job's own, if that has processes.
func (l *launcher) untrack(c *command) {
	limits := &l.limits
	limits.mu.Lock()
	now := l.strikes()
	delete(limits.commands, c)
	if c.struck || (len(limits.commands) == 0 && l.start.Empty) {
		l.blameForKills(nil, now)
	}

	limits.mu.Unlock()
	if l.blame(nil, nil) {
		go l.tree.exceed(l.phases.Grace)
	}
}

// blame ends the commands that the job's limits have struck, and reports whether the job has run out
// of memory itself. ended, unless nil, is a command whose leader has just had that exit, or whose guest has died.
func (l *launcher) blame(ended *command, exit *wire.Exit) (outOfMemory bool) {
	if !l.tree.meter.limited {
		return false
	}
	limits := &l.limits
	limits.mu.Lock()
	defer limits.mu.Unlock()
	now := l.strikes()
	if now.refusals > limits.blamed.refusals {
		l.blameForRefusals(now)
	}
	if now.kills <= limits.blamed.kills {
		return false
	}
	if ended != nil && now.kills > limits.commands[ended].kills && (exit == nil || l.looksKilled(exit)) {
		l.blameForKills(ended, now)
		return false
	}
	for c, before := range limits.commands {
		if now.kills > before.kills && ((len(limits.commands) == 1 && l.start.Empty) || c.hasVictim()) {
			l.blameForKills(c, now)
			return false
		}
	}
	return len(limits.commands) == 0
}

// blameForRefusals spares a command that is too small to be the cause. Forks then just fail, as in any workload.
func (l *launcher) blameForRefusals(now strikes) {
	c, tasks := l.largest(func(s procfs.Stat) uint64 { return uint64(s.Threads) })
	limit := l.tree.meter.counters("pids.max")[""]
	if l.limits.blamed.refusals = now.refusals; c != nil && limit > 0 && tasks >= limit/3 && now.refusals > l.limits.commands[c].refusals {
		c.struck = true
		c.send(backend.Event{Exceeded: report.PIDs})
	}
}

func (l *launcher) blameForKills(c *command, now strikes) {
	if l.limits.blamed.kills < now.kills {
		l.limits.blamed.kills, l.limits.ooms = now.kills, l.tree.meter.counters("memory.events.local")["oom"]
	}
	if c == nil {
		return
	}
	// Nobody waits for leftovers that were kept, and they may be a stack's services, so the others among them go on.
	if c.struck = true; !c.kept.Load() {
		c.send(backend.Event{Exceeded: report.OOM})
	}
}

// outOfMemory reports whether a kill for the job's limit has been blamed on no command.
func (l *launcher) outOfMemory() bool {
	l.blame(nil, nil)
	l.limits.mu.Lock()
	defer l.limits.mu.Unlock()
	return l.strikes().kills > l.limits.blamed.kills
}

// looksKilled reports whether a leader was killed, or failed after waiting for what the kernel would choose: the largest process.
func (l *launcher) looksKilled(exit *wire.Exit) bool {
	if exit.Status.Signal() == unix.SIGKILL || exit.Status.ExitStatus() == 128+int(unix.SIGKILL) {
		return true
	}
	for s := range l.tree.members() {
		if s.Resident>>10 > int64(exit.Usage.Maxrss) { //nolint:unconvert // it is 32 bits on some systems
			return false
		}
	}
	return exit.Status != 0
}

// hasVictim reports whether the kernel has killed in the command's cgroup or, if that
// keeps no count, whether a member is dying of a SIGKILL that is not ours.
func (c *command) hasVictim() bool {
	if events := c.meter.counters("memory.events"); events != nil {
		return events["oom_kill"] > 0
	}
	for s := range c.members() {
		if !c.signalled.Load() && hasSignal(s.PID, "ShdPnd", unix.SIGKILL) {
			return true
		}
	}
	return false
}

// largest returns the command whose processes weigh the most. The lock must be held.
func (l *launcher) largest(weigh func(procfs.Stat) uint64) (largest *command, most uint64) {
	for c := range l.limits.commands {
		var weight uint64
		for s := range c.members() {
			weight += weigh(s)
		}
		if weight > most {
			largest, most = c, weight
		}
	}
	return largest, most
}

func (l *launcher) Shed(limit report.Reason, use map[int]uint64) (freed uint64) {
	l.limits.mu.Lock()
	defer l.limits.mu.Unlock()
	own := maps.Clone(use)
	c, freed := l.largest(func(s procfs.Stat) uint64 {
		delete(own, s.PID)
		return use[s.PID]
	})
	var kept uint64
	for _, n := range own {
		kept += n
	}
	if freed <= kept {
		return 0
	}
	for s := range c.members() {
		delete(use, s.PID)
	}
	c.send(backend.Event{Exceeded: limit})
	return freed
}

// exposeToKills has the kernel choose even the smallest of a command's processes before
// the helpers that share the memory of an empty job. Among commands it still takes the largest.
func (c *command) exposeToKills() {
	const helperSize = 24 << 20
	if l := c.job; !l.tree.meter.limited || !l.start.Empty || l.init == nil {
		return
	}
	limit := c.job.tree.meter.counters("memory.max")[""]
	own, _ := procfs.ReadFile("/proc/self/oom_score_adj")
	score, err := strconv.Atoi(strings.TrimSpace(string(own)))
	if limit == 0 || err != nil {
		return
	}
	score = min(1000, score+1+int(1000*helperSize/limit)) // in thousandths of the limit
	// The leader comes first, and its later children inherit. One that cannot be changed is weighed as it is.
	for s := range c.members() {
		_ = procfs.WriteFile("/proc/"+strconv.Itoa(s.PID)+"/oom_score_adj", strconv.Itoa(score))
	}
}
