package linux

import (
	"cmp"
	"errors"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/account"
	"github.com/contain/contain/internal/wire"
)

// prepareStep settles what only a guest can see: the command's
// directory, its program and its null device. Call done after the launch.
func prepareStep(start *wire.Start, attr *syscall.ProcAttr) (done func(), err error) {
	done = func() {}
	if start.Step == nil {
		return done, nil
	}
	if err := unix.Access(start.Dir+"/.", unix.X_OK); err != nil {
		return done, errors.New("cannot enter the directory " + start.Dir + " in the job: " + err.Error())
	}
	err = account.As(start.Sys, func() (err error) {
		start.Path, err = lookUp(start)
		return err
	})
	if err != nil || !start.Step.Sandboxed {
		return done, err
	}
	// The caller's null device is on a writable mount, where root could change its mode.
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return done, err
	}
	var ours, theirs unix.Stat_t
	_ = unix.Fstat(int(null.Fd()), &ours) // cannot fail on an open descriptor
	for i, fd := range attr.Files {
		if unix.Fstat(int(fd), &theirs) == nil && theirs.Mode&unix.S_IFMT == unix.S_IFCHR && theirs.Rdev == ours.Rdev {
			attr.Files[i] = null.Fd()
		}
	}
	return func() { null.Close() }, nil
}

// lookUp finds a program as a shell in the job would.
func lookUp(start *wire.Start) (string, error) {
	if strings.Contains(start.Path, "/") {
		return start.Path, nil
	}
	search := cmp.Or(start.Step.Search, "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	for _, entry := range start.Env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			search = value
		}
	}
	var denied string
	for dir := range strings.SplitSeq(search, ":") {
		path := dir + "/" + start.Path
		if !strings.HasPrefix(dir, "/") {
			path = start.Dir + "/" + path
		}
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			continue
		}
		if unix.Access(path, unix.X_OK) == nil {
			return path, nil
		}
		denied = cmp.Or(denied, path)
	}
	if denied == "" {
		return "", wire.Fail(wire.Searching, unix.ENOENT)
	}
	return denied, nil // for exec to say why
}

// awaitGate holds the reaper back until the job's supervisor has found the leader, or has died.
func awaitGate(step *wire.Step) {
	if step != nil && step.Gate != nil {
		_, _ = step.Gate.Read(make([]byte, 1))
		step.Gate.Close()
	}
}
