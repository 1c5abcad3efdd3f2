//go:build unix && !linux

package supervisor

import (
	"context"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/kqueue"
	"github.com/contain/contain/internal/sys/proc"
)

// watchProcess calls lost when pid exits, unless ctx is done first. It fails
// with [os.ErrProcessDone] if that has happened already.
func watchProcess(ctx context.Context, pid int, lost func()) error {
	holder, err := proc.Find(pid)
	if err != nil {
		return err
	}
	if holder.State == proc.Zombie {
		return os.ErrProcessDone
	}
	go func() {
		// A lease that cannot be watched is as good as lost.
		if _ = holder.Wait(ctx); ctx.Err() == nil {
			lost()
		}
	}()
	return nil
}

// watchFile calls lost when the other end of a pipe or socket is closed. It
// reads nothing, so the file may be the workload's input too.
func watchFile(_ context.Context, file *os.File, lost func()) error {
	fd := int(file.Fd())
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if runtime.GOOS == "darwin" && stat.Mode&unix.S_IFMT == unix.S_IFIFO && stat.Dev != 0 { // a pipe is on no device
		// Only an errno survives the lease. This one matches errors.ErrUnsupported.
		return fmt.Errorf("macOS does not report the end of a named FIFO; use a pipe or a socket: %w", unix.ENOTSUP)
	}
	already, err := kqueue.WatchHangUp(fd, func() {
		lost()
		runtime.KeepAlive(file)
	})
	if already {
		return errAtEnd
	}
	return err
}
