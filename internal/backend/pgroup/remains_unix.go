//go:build unix

package pgroup

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// remains signals no group, since nothing holds its number any more.
type remains struct {
	leader proc.ID
	census *census
	tally  backend.Tally
}

// Remains returns what can be traced to a leader or a mark, either of which may be
// zero. inSession says that the workload began in the caller's session.
func Remains(mark string, started wire.Started, inSession bool) backend.Remains {
	leader, session := proc.ID{PID: started.PID, Birth: started.Birth}, noSession
	if inSession {
		session, _ = unix.Getsid(0)
	}
	return &remains{leader: leader, census: newCensus(leader, mark, session)}
}

func (r *remains) Members(limit int) ([]report.Process, int) {
	return describe(r.census, r.leader, limit)
}

func (r *remains) Kill(int) backend.Progress {
	members, err := r.census.Kill()
	if err != nil {
		return backend.Stalled
	}
	if len(members) == 0 {
		awaitReaping(r.census, proc.ID{})
	}
	return r.tally.Left(len(members))
}
