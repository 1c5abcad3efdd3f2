package supervisor

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/contain/contain/internal/state/caplog"
	"github.com/contain/contain/internal/wire"
)

// An outputLog receives the output of a detached workload.
type outputLog struct {
	stored *caplog.Writer
	copy   atomic.Pointer[os.File]
}

func openLog(w *workload, dir *os.Root, config *wire.Log) (*outputLog, error) {
	stored, err := caplog.Create(dir, config.Limit)
	if err != nil {
		return nil, fmt.Errorf("create the log: %w", err)
	}
	l := &outputLog{stored: stored}
	l.copy.Store(config.Copy)
	for _, source := range config.Sources {
		err = errors.Join(err, w.relay(l, source, nil))
	}
	return l, err
}

// Write stores before it copies, so that a line that made the workload ready is in the log.
func (l *outputLog) Write(p []byte) (int, error) {
	n, err := l.stored.Write(p)
	if reader := l.copy.Load(); reader != nil {
		if _, err := reader.Write(p); err != nil {
			l.copy.Store(nil)
		}
	}
	return n, err
}

func (l *outputLog) lost() int64 {
	if l == nil {
		return 0
	}
	return l.stored.Lost()
}

func (l *outputLog) close() {
	if l != nil {
		l.stored.Close()
	}
}
