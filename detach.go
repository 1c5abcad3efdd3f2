package contain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/contain/contain/internal/caplog"
	"github.com/contain/contain/internal/ending"
	"github.com/contain/contain/internal/idle"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/registry"
	"github.com/contain/contain/report"
)

const minLogLimit = 1 << 10

// planDetachment cuts the workload's ties to the host, but for the lease.
func (r *run) planDetachment() error {
	c := r.cmd
	switch {
	case !c.Detach && c.LogLimit != 0:
		return errors.New("LogLimit has no effect without Detach")
	case !c.Detach:
		return nil
	case c.Name == "":
		return errors.New("a detached workload needs a name")
	case c.Stdin != nil || c.Stdout != nil || c.Stderr != nil:
		return errors.New("a detached workload has a log, and no Stdin, Stdout or Stderr")
	case c.LogLimit != 0 && c.LogLimit < minLogLimit:
		return fmt.Errorf("a log limit of %d bytes is below the least, %d", c.LogLimit, minLogLimit)
	}
	r.start.Inheritance.NoDescriptors = true
	r.start.Naming.Log = &lease.Log{Limit: cmp.Or(c.LogLimit, caplog.DefaultLimit)}
	if r.start.Policy.Leftovers == ending.Keep { // there is no later release for them to await
		r.start.Policy.Leftovers = ending.Wait
	}
	r.streams.tap = func() io.Writer { return io.Discard } // so that there is a relay for planLog
	return r.leaveHostSession()
}

// planLog gives a detached workload's relays to the supervisor from the start,
// so that the log has one writer, and releases it when all else is done.
func (r *run) planLog() error {
	log := r.start.Naming.Log
	if log == nil {
		return nil
	}
	for _, o := range r.streams.outputs {
		source, _ := r.lend(o.source, nil)
		log.Sources = append(log.Sources, source)
	}
	log.Idle, r.idle, r.streams.outputs = r.idle, idle.Policy{}, nil
	r.beforeReady = append(r.beforeReady, func() error {
		_ = r.release() // refused only by a workload that is ending, which its record will tell
		if <-r.done; r.result.Reason == report.Canceled || r.result.Reason == report.SupervisorLost {
			return cmp.Or(r.verdict(), ours(context.Canceled))
		}
		return nil
	})
	return nil
}

// logTail returns the last lines of a detached workload's log.
func (r *run) logTail(lines int) (tail []byte) {
	_ = r.withEntry(func(entry registry.Entry) error { // it only adorns another error
		dir, err := entry.OpenDir()
		if err != nil {
			return err
		}
		defer dir.Close()
		log, err := caplog.Open(dir)
		if err != nil {
			return err
		}
		defer log.Close()
		if err = log.SeekTail(lines); err == nil {
			tail, err = io.ReadAll(log)
		}
		return err
	})
	return tail
}
