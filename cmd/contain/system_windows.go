package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/contain/contain"
)

// resolve finds a program as os/exec does. Unlike cmd.exe, it does not take one
// from the current directory unless the name says so.
func resolve(name string) (string, error) {
	if name != "" && filepath.Base(name) != name {
		return name, nil // Start adds the extension
	}
	path, err := contain.LookPath(name)
	if err != nil {
		return name, err
	}
	return path, nil
}

// checkPath has nothing to refuse: no path leads to a handle of contain's own.
func checkPath(string) error { return nil }

// parseDescriptor takes a standard stream for contain's own use.
func parseDescriptor(text string) (*os.File, error) {
	fd, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return nil, errors.New("want the number of a file descriptor")
	}
	if standard := []*os.File{os.Stdin, os.Stdout, os.Stderr}; fd < uint64(len(standard)) {
		return standard[fd], nil
	}
	return nil, fmt.Errorf("only 0, 1 and 2 are descriptors on Windows: %w", errors.ErrUnsupported)
}

// die returns, since no process dies of a signal on Windows.
func die(syscall.Signal) {}
