//go:build unix

package host

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
)

// sameUser returns attributes that have only the user of sys.
func sameUser(sys *syscall.SysProcAttr) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Credential: sys.Credential}
}

func namesUser(sys *syscall.SysProcAttr) bool { return sys.Credential != nil }

// takeJobUser has a command run as its job's user, unless it names another and may.
func (p *plan) takeJobUser(job *wire.Job) error {
	asked := p.Start.Sys.Credential
	if asked == nil {
		p.Start.Sys.Credential = job.User
		return nil
	}
	if !job.Isolated || job.User == nil && job.Protections == nil {
		return nil
	}
	// The supervisors in there have given up the right to change their user.
	own := cmp.Or(job.User, &wire.Credential{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())})
	if asked.Uid != own.Uid || asked.Gid != own.Gid || !asked.NoSetGroups && !slices.Equal(asked.Groups, own.Groups) {
		return remedy.For(fmt.Errorf("%s: a command cannot have a user of its own in a job that has a sandbox or PID namespace: %w", p.Step.Job, errors.ErrUnsupported),
			"put it on the job")
	}
	return nil
}

// giveToLeader makes a directory that of the user who will run the leader.
func giveToLeader(dir string, sys *syscall.SysProcAttr) error {
	if sys.Credential == nil || os.Geteuid() != 0 {
		return nil
	}
	return os.Lchown(dir, int(sys.Credential.Uid), int(sys.Credential.Gid))
}

// giveStreams makes the pipes and the terminal that were made for the leader its
// user's, who could otherwise not open /dev/stdout. The caller's own files are left alone.
func (p *plan) giveStreams() error {
	user := p.Start.Sys.Credential
	if user == nil || os.Geteuid() != 0 {
		return nil
	}
	callers := []any{p.Stdio.Stdin, p.Stdio.Stdout, p.Stdio.Stderr}
	for _, file := range p.streams.Files {
		info, err := file.Stat()
		if err != nil || slices.Contains(callers, any(file)) {
			continue
		}
		if pty := p.streams.PTY(); info.Mode()&fs.ModeNamedPipe != 0 || pty != nil && file == pty.Slave {
			// A system that refuses, as the BSDs do for a pipe, does not ask who owns it either.
			if err := file.Chown(int(user.Uid), -1); err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.EPERM) {
				return fmt.Errorf("give a stream to user %d: %w", user.Uid, err)
			}
		}
	}
	return nil
}
