//go:build unix

package caplog

import (
	"errors"
	"io"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// The readers outnumber the processors, so that the whole log is often replaced while one of them waits for its turn.
func TestLogIsFoundWhileItIsReplaced(t *testing.T) {
	const line = "1234567\n"
	readers := 8 * runtime.NumCPU()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(readers + 1))
	w, dir := create(t, segmentCount*int64(len(line)))
	io.WriteString(w, line+line)
	var written atomic.Bool
	var reading sync.WaitGroup
	for range readers {
		reading.Go(func() {
			for !written.Load() && !t.Failed() {
				var tail strings.Builder
				r, err := Open(dir)
				if err == nil {
					err = errors.Join(r.SeekTail(2), r.CopyPresent(t.Context(), &tail), r.Close())
				}
				if err != nil || tail.String() != line+line {
					t.Errorf("the tail is %q: %v", &tail, err)
				}
			}
		})
	}
	for range 500 {
		io.WriteString(w, line)
	}
	written.Store(true)
	reading.Wait()
}
