package relay

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// splicer returns a function that moves what from holds into to, without copying
// it. That never waits, and leaves any failure for a read or a write to meet. It
// is nil unless to is a pipe: a splice to a file could overwrite what another
// process writes at the same offset.
func splicer(to io.Writer, from *source) func() {
	file, ok := to.(*os.File)
	if !ok {
		return nil
	}
	if info, err := file.Stat(); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
		return nil
	}
	raw, _ := file.SyscallConn() // fails only for nil
	return func() {
		if from.draining { // which counts what it reads
			return
		}
		_ = from.raw.Control(func(in uintptr) {
			_ = raw.Control(func(out uintptr) {
				_, _ = unix.Splice(int(in), nil, int(out), nil, largePipe, unix.SPLICE_F_NONBLOCK)
			})
		})
	}
}

func growPipe(fd uintptr, size int) {
	_, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size) // refused for a terminal, or over the user's quota
}
