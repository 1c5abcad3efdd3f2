package linux

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sandbox/isolate"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/pidfd"
	"github.com/contain/contain/subreaper"
)

// takeLeader moves a running process into the workload's cgroup, in place of a launch.
func takeLeader(start *wire.Start) (child isolate.Launch, err error) {
	pid, leaf := start.Adopt, cgroup.Group(start.Site.Leaf)
	process, err := pidfd.Open(pid)
	if errors.Is(err, os.ErrProcessDone) {
		err = errors.New("it is not running")
	} else if err == nil {
		if err = checkAdoptable(pid, process, leaf); err == nil {
			err = wire.Fail(wire.Placing, enter(pid, append([]string{string(leaf)}, start.Site.Enter...), false)).Err()
		}
		if err != nil {
			process.Close()
		}
	}
	if failure, ok := errors.AsType[*wire.Failure](err); ok {
		return child, &wire.Failure{Stage: wire.Placing, Errno: failure.Errno, Text: fmt.Sprintf("cannot move process %d: %s", pid, failure.Text)}
	} else if err != nil {
		return child, fmt.Errorf("cannot adopt process %d: %w", pid, err)
	}
	changes := make(chan subreaper.Change, 1)
	go func() {
		defer close(changes)
		defer process.Close()
		_ = process.Wait(context.Background()) // one that cannot be watched is ended with the rest
		changes <- subreaper.Change{PID: pid}
	}()
	return isolate.Launch{Leader: pid, Changes: changes}, nil
}

func checkAdoptable(pid int, process *pidfd.Process, leaf cgroup.Group) error {
	var stat unix.Stat_t
	from, err := cgroup.Of(pid)
	if leaf.IsV1() {
		from, err = cgroup.OfV1(pid, "pids")
	}
	if err == nil {
		err = unix.Stat("/proc/"+strconv.Itoa(pid), &stat)
	}
	switch {
	case process.Exited():
		return errors.New("it is not running")
	case err != nil:
		return err
	case int(stat.Uid) != os.Geteuid():
		return errors.New("it belongs to another user")
	case pid == os.Getpid():
		return errors.New("it is contain's own supervisor")
	}
	// It must not be taken from under the limits, and out of the reach, of a workload that it is in.
	for g := from; g != "/"; g = g.Parent() {
		if name := path.Base(string(g)); strings.HasPrefix(name, Prefix) && path.Ext(name) == "" && !strings.HasPrefix(string(leaf), string(g)+"/") {
			return errors.New("it belongs to another workload")
		}
	}
	return nil
}
