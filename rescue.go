package contain

import (
	"errors"
	"fmt"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/tree"
	"github.com/contain/contain/report"
)

// rescue ends the workload without its supervisor, which was lost with err.
func (r *run) rescue(err error) *Result {
	r.supervisor.Kill()
	death := r.supervisor.Wait()
	switch {
	case errors.Is(err, lease.ErrProtocol):
		death = err
	case r.watchdog.fired():
		death = errors.New("it did not respond")
	case death == nil:
		death = errors.New("it exited")
	}
	r.loss = fmt.Errorf("%w: %w", ErrSupervisorLost, death)

	site := r.place.Site
	remains := tree.Rescue(site, r.leader, r.adopter)
	complete := site.Backend != report.Pgroup && (site.Backend != report.Subreaper || r.adopter != nil)
	if !complete {
		r.loss = fmt.Errorf("%w; processes that had detached themselves may still be running", r.loss)
	}
	return &Result{
		Version: report.Version, Backend: site.Backend, Reason: report.SupervisorLost, Killed: true,
		Leftovers: remains.Leftovers, LeftoverCount: remains.LeftoverCount,
		Survivors: remains.Survivors, SurvivorCount: remains.SurvivorCount,
		Guarantees: report.Guarantees{EscapeesHeld: complete},
		Error:      new(r.loss.Error()),
	}
}
