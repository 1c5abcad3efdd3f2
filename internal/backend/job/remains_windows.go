package job

import (
	"os"
	"slices"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
	"github.com/contain/contain/windows"
)

type remains struct {
	job    windows.Job
	leader int
	dying  []*windows.Process // which leave the job a moment before they are dead
	tally  backend.Tally
}

// Remains returns the members of a job whose supervisor has died.
func Remains(job *os.File, leader wire.Started) backend.Remains {
	return &remains{job: windows.Job(job.Fd()), leader: leader.PID}
}

func (r *remains) Members(limit int) ([]report.Process, int) { return describe(r.job, r.leader, limit) }

// Kill ignores failures, which show as survivors.
func (r *remains) Kill(round int) backend.Progress {
	if round == 0 {
		r.dying, _ = r.job.Members()
	}
	_ = r.job.Kill()
	r.dying = slices.DeleteFunc(r.dying, func(p *windows.Process) bool { return p.Exited() && p.Close() == nil })
	pids, err := r.job.PIDs()
	if err != nil {
		return backend.Stalled
	}
	return r.tally.Left(max(len(pids), len(r.dying)))
}
