//go:build linux || windows

package supervisor

import (
	"context"
	"os"
)

// watchProcess calls lost when pid exits, unless ctx is done first. It fails
// with [os.ErrProcessDone] if that has happened already.
func watchProcess(ctx context.Context, pid int, lost func()) error {
	process, err := openProcess(pid)
	if err != nil {
		return err
	}
	if process.Exited() {
		process.Close()
		return os.ErrProcessDone
	}
	go func() {
		defer process.Close()
		// A lease that cannot be watched is as good as lost.
		if _ = process.Wait(ctx); ctx.Err() == nil {
			lost()
		}
	}()
	return nil
}
