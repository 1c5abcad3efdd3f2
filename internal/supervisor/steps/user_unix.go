//go:build unix

package steps

import "syscall"

// inheritUser has a step run as the job's user, unless it names its own.
func inheritUser(step, job *syscall.SysProcAttr) {
	if job != nil && step.Credential == nil {
		step.Credential = job.Credential
	}
}
