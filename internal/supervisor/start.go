package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/contain/contain/internal/ending"
	"github.com/contain/contain/internal/journal"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/relay"
	"github.com/contain/contain/report"
)

var errAtEnd = errors.New("it is already at end of file")

// start launches a workload. If it fails, nothing is running.
func (s *supervisor) start(start *lease.Start) (_ *workload, err error) {
	w := &workload{supervisor: s, config: start, tasks: make(chan func())}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	w.result = report.Report{Version: report.Version, Backend: start.Site.Backend, Sandbox: start.Isolation.Protections}
	for _, source := range start.Relayed {
		w.relayed = append(w.relayed, relay.Park(source))
	}
	defer func() {
		for _, file := range start.Files {
			file.Close() // or its reader would never see the end
		}
		if err != nil {
			w.naming.abort()
			w.close()
		}
	}()
	if w.journal, err = journal.Open(start.Journal); err != nil {
		return nil, err
	}
	if err := w.watchLeases(); err != nil {
		return nil, err
	}
	if err := w.naming.prepare(w); err != nil {
		return nil, err
	}
	w.began = time.Now()
	if w.tree, err = s.self.launch(start); err != nil {
		return nil, err
	}
	w.machine = ending.New(start.Policy, w)
	if start.Timeout > 0 {
		w.deadline = time.After(start.Timeout - time.Since(w.began))
	}
	return w, nil
}

func (w *workload) watchLeases() error {
	lost := func() {
		w.post(func() {
			if !w.result.Kept {
				w.machine.Stop(report.LeaseLost)
			}
		})
	}
	if pid := w.config.LeasePID; pid != 0 {
		if err := watchProcess(w.ctx, pid, lost); errors.Is(err, os.ErrProcessDone) {
			return fmt.Errorf("lease on process %d: it is not running", pid)
		} else if err != nil {
			return fmt.Errorf("lease on process %d: %w", pid, err)
		}
	}
	if file := w.config.LeaseFile; file != nil {
		if err := watchFile(file, lost); err != nil {
			return fmt.Errorf("lease on a descriptor: %w", err)
		}
	}
	return nil
}

func (w *workload) close() {
	w.cancel()
	w.journal.Close()
	w.dropRelayed()
	w.config.Site.Lock.Close()
	w.config.Site.Job.Close()
}
