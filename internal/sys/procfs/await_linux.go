package procfs

import (
	"context"
	"os"
	"time"
)

// Await sleeps until done reports true or fails, or ctx is done. It calls done
// at first and whenever the kernel signals a change on file, which must be in
// non-blocking mode: a pidfd, or an events file of a cgroup.
func Await(ctx context.Context, file *os.File, done func() (bool, error)) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Unix(1, 0)) })()
	var failure error
	err = conn.Read(func(uintptr) bool {
		var ok bool
		ok, failure = done()
		return ok || failure != nil
	})
	switch {
	case err == nil:
		return failure
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return err
	}
}
