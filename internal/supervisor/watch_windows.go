package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/contain/contain/internal/sys/winpipe"
	"github.com/contain/contain/windows"
)

// hangUpInterval is how often a pipe is looked at. Only a read would wait for its end.
const hangUpInterval = 100 * time.Millisecond

func openProcess(pid int) (*windows.Process, error) { return windows.OpenProcess(pid) }

// watchFile calls lost when the other end of a pipe is closed. It reads nothing,
// so the file may be the workload's input too.
func watchFile(_ context.Context, file *os.File, lost func()) error {
	first := make(chan error)
	go func() {
		defer runtime.KeepAlive(file)
		pipe := file.Fd()
		hungUp, err := winpipe.HungUp(pipe)
		if hungUp {
			err = errAtEnd
		} else if err != nil {
			err = fmt.Errorf("only a pipe can be watched on Windows (%w): %w", err, errors.ErrUnsupported)
		}
		select {
		case first <- err:
			if err != nil {
				return
			}
		case <-time.After(hangUpInterval):
		}
		for ; err == nil && !hungUp; hungUp, err = winpipe.HungUp(pipe) {
			time.Sleep(hangUpInterval)
		}
		lost()
	}()
	select {
	case err := <-first:
		return err
	case <-time.After(hangUpInterval): // someone is waiting in a read, so it is open
		return nil
	}
}
