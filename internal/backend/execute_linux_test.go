package backend

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/internal/wire"
)

// A child that another goroutine has forked holds a file that was just written, until it executes.
func TestAProgramThatIsBusyForAMomentRuns(t *testing.T) {
	path := filepath.Join(t.TempDir(), "program")
	testbed.WriteProgram(t, path, []byte("#!/bin/sh\n"))
	writer, err := os.OpenFile(path, os.O_WRONLY, 0)
	testbed.Check(t, err)
	defer writer.Close()
	start := &wire.Start{Config: config.Config{Path: path, Args: []string{path}}}
	_, err = Execute(start, &syscall.ProcAttr{}, syscall.ForkExec)
	if failure, ok := errors.AsType[*wire.Failure](err); !ok || failure.Errno != syscall.ETXTBSY {
		t.Fatalf("a program that stays open for writing gave %v", err)
	}

	pid, err := Execute(start, &syscall.ProcAttr{}, func(path string, argv []string, attr *syscall.ProcAttr) (int, error) {
		defer writer.Close()
		return syscall.ForkExec(path, argv, attr)
	})
	testbed.Check(t, err)
	_, err = syscall.Wait4(pid, nil, 0, nil)
	testbed.Check(t, err)
}
