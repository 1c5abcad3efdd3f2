package tree

import (
	"context"
	"time"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/report"
	"github.com/contain/contain/windows"
)

// rescuePatience is how long killed processes may take to die.
const rescuePatience = 10 * time.Second

// An Adopter is never needed on Windows, where the host holds the job.
type Adopter struct{}

// Rescue is the host's ending of a tree whose supervisor has died. The leader may be unknown.
func Rescue(site lease.Site, leader lease.Started, _ *Adopter) (r Remains) {
	job := windows.Job(site.Job.Fd())
	r.Leftovers, r.LeftoverCount = describe(job, leader.PID, report.MaxListed+1)
	r.Leftovers, r.LeftoverCount = WithoutLeader(r.Leftovers, r.LeftoverCount, leader.PID)

	// Whatever fails here shows as survivors.
	members, _ := job.Members()
	_ = job.Kill()
	ctx, cancel := context.WithTimeout(context.Background(), rescuePatience)
	defer cancel()
	for _, p := range members {
		_ = p.Wait(ctx)
		p.Close()
	}
	if job.Wait(ctx) != nil {
		r.Survivors, r.SurvivorCount = describe(job, leader.PID, report.MaxListed)
	}
	return r
}
