//go:build unix

package steps

import (
	"syscall"

	"github.com/contain/contain/internal/wire"
)

// user returns the job's user, or nil if that is its supervisor's.
func (j *Job) user() *wire.Credential {
	if j.Start.Sys == nil {
		return nil
	}
	return j.Start.Sys.Credential
}

// settleUser has a command run as the job's user, unless it names its own. A guest in
// a sandbox or PID namespace is the job's user already, and may not even set the same groups again.
func (s *step) settleUser(sys *syscall.SysProcAttr) {
	switch own, asked := s.job.user(), sys.Credential; {
	case !s.isolated && asked == nil:
		sys.Credential = own
	case s.isolated && asked != nil && own != nil:
		asked.NoSetGroups = true
	}
}
