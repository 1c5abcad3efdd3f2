//go:build unix

package tree

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/census"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/proc"
	"github.com/contain/contain/report"
)

// rescueProcessGroup is for the host, whose session the workload began in.
func rescueProcessGroup(site lease.Site, leader lease.Started) Remains {
	session, _ := unix.Getsid(0)
	return endProcessGroup(site.Mark, leader, session)
}

// EndLostProcessGroup ends what can be found of a workload whose host and
// supervisor both died, however long ago.
func EndLostProcessGroup(mark string, leader lease.Started) {
	endProcessGroup(mark, leader, census.NoSession)
}

// endProcessGroup signals no group, since nothing holds its number any more.
func endProcessGroup(mark string, started lease.Started, session int) (r Remains) {
	leader := proc.ID{PID: started.PID, Birth: started.Birth}
	c := census.New(leader, mark, session)
	members, _ := c.Take()
	r.Leftovers, r.LeftoverCount = WithoutLeader(describeMembers(members, leader, report.MaxListed+1), len(members), leader.PID)
	if !persist(func() int { members, _ = c.Kill(); return len(members) }) {
		r.Survivors, r.SurvivorCount = describeMembers(members, leader, report.MaxListed), len(members)
	}
	awaitReaping(c, proc.ID{})
	return r
}
