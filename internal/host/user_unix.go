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

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
)

// sameUser returns attributes that have only the user of sys.
func sameUser(sys *syscall.SysProcAttr) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Credential: sys.Credential}
}

func namesUser(sys *syscall.SysProcAttr) bool { return sys.Credential != nil }

// withJobUser returns the attributes of a command that runs as its job's user, unless it names another and may.
func withJobUser(c *config.Config, job *wire.Job) (*syscall.SysProcAttr, error) {
	sys, asked := *c.Sys, c.Sys.Credential
	sys.Credential = cmp.Or(asked, job.User)
	if asked == nil || !job.Isolated || job.User == nil && job.Protections == nil {
		return &sys, nil
	}
	// The supervisors in there have given up the right to change their user.
	own := cmp.Or(job.User, &wire.Credential{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())})
	if asked.Uid != own.Uid || asked.Gid != own.Gid || !asked.NoSetGroups && !slices.Equal(asked.Groups, own.Groups) {
		return nil, remedy.For(fmt.Errorf("%s: a command cannot have a user of its own in a job that has a sandbox or PID namespace: %w", c.Job.Name, errors.ErrUnsupported),
			"put it on the job")
	}
	return &sys, nil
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
func (r *run) giveStreams(c *config.Config) error {
	user := c.Sys.Credential
	if user == nil || os.Geteuid() != 0 {
		return nil
	}
	callers := []any{r.config.Streams.Stdin, r.config.Streams.Stdout, r.config.Streams.Stderr}
	for _, file := range r.streams.Files {
		info, err := file.Stat()
		if err != nil || slices.Contains(callers, any(file)) {
			continue
		}
		if pty := r.streams.PTY(); info.Mode()&fs.ModeNamedPipe != 0 || pty != nil && file == pty.Slave {
			// A system that refuses, as the BSDs do for a pipe, does not ask who owns it either.
			if err := file.Chown(int(user.Uid), -1); err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.EPERM) {
				return fmt.Errorf("give a stream to user %d: %w", user.Uid, err)
			}
		}
	}
	return nil
}

// copyAccess opens dir to those who could use the directory that it replaces.
func copyAccess(dir string, replaced fs.FileInfo) error {
	const notOwner = 0o077
	stat, ok := replaced.Sys().(*syscall.Stat_t)
	if !ok || replaced.Mode()&notOwner == 0 {
		return nil
	}
	// It may already belong to the leader's user, who could put a link in its place.
	file, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Chown(-1, int(stat.Gid)); err != nil {
		return err
	}
	return file.Chmod(replaced.Mode() | 0o700)
}
