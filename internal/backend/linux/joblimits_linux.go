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
func (d *door) strikes() (now strikes) {
	l, m := &d.limits, &d.tree.meter
	if !m.limited {
		return now
	}
	now.kills = m.counters("memory.events")["oom_kill"]
	if m.counters("memory.events.local")["oom"] == l.ooms { // so any new kill was for another limit
		l.blamed.kills = now.kills
	}
	if local := m.counters("pids.events.local"); local != nil {
		now.refusals = local["max"]
		return now
	}
	// Older kernels count a refusal where it happened, which can be a cgroup that has gone since.
	for c := range l.commands {
		if n := c.refusedHere(); n > c.refusals && c.meter.counters("pids.max")[""] == 0 {
			l.refusals, c.refusals = l.refusals+n-c.refusals, n
		}
	}
	now.refusals = l.refusals + d.tree.refusedHere()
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
func (d *door) watchRefusals(ctx context.Context, t *tree) {
	for _, group := range []cgroup.Group{cmp.Or(t.meter.v1.pids, t.group), t.leaf} {
		go group.Await(ctx, "pids.events", func(events map[string]uint64) bool { //nolint:errcheck // it may lack the controller
			if events["max"] > 0 {
				d.blame(nil, nil)
			}
			return false
		})
	}
}

// track comes before a command's launch.
func (d *door) track(c *command) {
	l := &d.limits
	if t := d.tree; t.meter.limited {
		l.prepared.Do(func() {
			// Without the controller the file is missing. The job's supervisor kills the rest if the job is to blame.
			_ = procfs.WriteFile(t.group.File("memory.oom.group"), "0")
			d.watchRefusals(d.phases.Grace, t)
		})
		if c.group != "" {
			d.watchRefusals(c.ctx, c.tree)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.commands == nil {
		l.commands = map[*command]strikes{}
	}
	l.commands[c] = d.strikes()
}

// untrack follows a command's end. A kill that no command has answered for is then the job's own, if that has processes.
func (d *door) untrack(c *command) {
	l := &d.limits
	l.mu.Lock()
	now := d.strikes()
	if delete(l.commands, c); c.struck || (len(l.commands) == 0 && d.start.Empty) {
		d.blameForKills(nil, now)
	}

	l.mu.Unlock()
	if d.blame(nil, nil) {
		go d.tree.exceed(d.phases.Grace)
	}
}

// blame ends the commands that the job's limits have struck, and reports whether the job has run out
// of memory itself. ended, unless nil, is a command whose leader has just had that exit, or whose guest has died.
func (d *door) blame(ended *command, exit *wire.Exit) (outOfMemory bool) {
	if !d.tree.meter.limited {
		return false
	}
	l := &d.limits
	l.mu.Lock()
	defer l.mu.Unlock()
	now := d.strikes()
	if now.refusals > l.blamed.refusals {
		d.blameForRefusals(now)
	}
	if now.kills <= l.blamed.kills {
		return false
	}
	if ended != nil && now.kills > l.commands[ended].kills && (exit == nil || d.looksKilled(exit)) {
		d.blameForKills(ended, now)
		return false
	}
	for c, before := range l.commands {
		if now.kills > before.kills && ((len(l.commands) == 1 && d.start.Empty) || c.hasVictim()) {
			d.blameForKills(c, now)
			return false
		}
	}
	return len(l.commands) == 0
}

// blameForRefusals spares a command that is too small to be the cause. Forks then just fail, as in any workload.
func (d *door) blameForRefusals(now strikes) {
	c, tasks := d.largest(func(s procfs.Stat) uint64 { return uint64(s.Threads) })
	limit := d.tree.meter.counters("pids.max")[""]
	if d.limits.blamed.refusals = now.refusals; c != nil && limit > 0 && tasks >= limit/3 && now.refusals > d.limits.commands[c].refusals {
		c.struck = true
		c.send(backend.Event{Exceeded: report.PIDs})
	}
}

func (d *door) blameForKills(c *command, now strikes) {
	if d.limits.blamed.kills < now.kills {
		d.limits.blamed.kills, d.limits.ooms = now.kills, d.tree.meter.counters("memory.events.local")["oom"]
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
func (d *door) outOfMemory() bool {
	d.blame(nil, nil)
	d.limits.mu.Lock()
	defer d.limits.mu.Unlock()
	return d.strikes().kills > d.limits.blamed.kills
}

// looksKilled reports whether a leader was killed, or failed after waiting for what the kernel would choose: the largest process.
func (d *door) looksKilled(exit *wire.Exit) bool {
	if exit.Status.Signal() == unix.SIGKILL || exit.Status.ExitStatus() == 128+int(unix.SIGKILL) {
		return true
	}
	for s := range d.tree.members() {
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
func (d *door) largest(weigh func(procfs.Stat) uint64) (largest *command, most uint64) {
	for c := range d.limits.commands {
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

func (d *door) Shed(limit report.Reason, use map[int]uint64) (freed uint64) {
	d.limits.mu.Lock()
	defer d.limits.mu.Unlock()
	own := maps.Clone(use)
	c, freed := d.largest(func(s procfs.Stat) uint64 {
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
	if d := c.job; !d.tree.meter.limited || !d.start.Empty || d.init == nil {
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
