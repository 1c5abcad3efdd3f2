package backend

import (
	"context"
	"time"

	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

const (
	// Rounds of killing begin firstPause apart, and slow down to longestPause.
	firstPause   = 20 * time.Millisecond
	longestPause = 500 * time.Millisecond

	// patience is how long killing goes on with no process dying.
	patience = 5 * time.Second
)

// Progress is what a round of killing found.
type Progress int

// The findings.
const (
	Stalled Progress = iota // none has died since the round before
	Dying
	Gone // it is proved that none is left; a [Tree] says so in an event instead
)

// Kill kills in rounds, since a fork can outrun any one of them, and reports
// whether a round found everyone gone. It gives up when ctx is done, or when
// processes have stopped dying.
func Kill(ctx context.Context, attempt func(round int) Progress) (gone bool) {
	// Pauses are added up, so that time in which this process was stopped does not count.
	var stalled time.Duration
	for round, pause := 0, firstPause; ctx.Err() == nil; round, pause = round+1, min(2*pause, longestPause) {
		switch attempt(round) {
		case Gone:
			return true
		case Dying:
			stalled = 0
		case Stalled:
			if stalled >= patience {
				return false
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
			stalled += pause
		}
	}
	return false
}

// A Tally tells [Progress] from a count. The zero value is ready.
type Tally struct{ fewest int }

// Left takes the number of processes that a round has left.
func (t *Tally) Left(count int) Progress {
	switch {
	case count == 0:
		return Gone
	case t.fewest != 0 && count >= t.fewest:
		return Stalled
	}
	t.fewest = count
	return Dying
}

// Survivors lists what is left after killing was given up. That is at least one
// process, whether or not any can be seen.
func Survivors(r Remains) ([]report.Process, int) {
	listed, count := r.Members(report.MaxListed)
	return listed, max(count, 1)
}

// Rescue kills the remains of a workload whose supervisor has died, and returns
// the part of a report that says who they were.
func Rescue(ctx context.Context, r Remains, leader int) (result report.Report) {
	ctx, cancel := context.WithTimeout(ctx, wire.KillLimit)
	defer cancel()
	members, count := r.Members(report.MaxListed + 1)
	result.Leftovers, result.LeftoverCount = Leftovers(members, count, leader)
	if result.Killed = true; !Kill(ctx, r.Kill) {
		result.Survivors, result.SurvivorCount = Survivors(r)
	}
	return result
}
