package supervisor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/contain/contain/internal/caplog"
	"github.com/contain/contain/internal/lease"
)

// An outputLog receives the output of a detached workload.
type outputLog struct {
	stored *caplog.Writer
	copy   atomic.Pointer[os.File]
}

func openLog(w *workload, dir *os.Root, config *lease.Log) (*outputLog, error) {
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

// dropMessages reads a datagram socket until it is closed, lest its senders block.
func dropMessages(socket *os.File) {
	for message := make([]byte, 1); ; {
		if _, err := socket.Read(message); err != nil && !errors.Is(err, io.EOF) { // which is an empty message
			return
		}
	}
}

func closeNamingFiles(config lease.Naming) {
	config.Notify.Close()
	if config.Log != nil {
		config.Log.Copy.Close()
		for _, source := range config.Log.Sources {
			source.Close()
		}
	}
}
