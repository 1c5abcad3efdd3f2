//go:build unix

package main

import (
	"cmp"
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/signals"
)

// resolve finds a program as a shell does. Unlike [contain.LookPath] it accepts
// relative directories in PATH, and tells a file that may not be run from none.
func resolve(name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	search, ok := os.LookupEnv("PATH")
	if !ok {
		search = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	}
	var denied string
	for dir := range strings.SplitSeq(search, ":") {
		path := cmp.Or(dir, ".") + "/" + name
		info, err := os.Stat(path)
		if err != nil || name == "" {
			continue
		}
		if !info.IsDir() && unix.Access(path, unix.X_OK) == nil {
			return path, nil
		}
		denied = cmp.Or(denied, path)
	}
	if denied != "" {
		return denied, nil // for exec to say why
	}
	return name, &contain.Error{Name: name, Err: contain.ErrNotFound}
}

// errNotOpen is also the error for a descriptor that is close-on-exec, and so contain's own.
var errNotOpen = errors.New("that descriptor is not open")

// checkPath refuses a path to a descriptor that the caller did not pass.
func checkPath(path string) error {
	if fd, ok := descriptor.Named(path); ok && !descriptor.Inheritable(fd) {
		return errNotOpen
	}
	return nil
}

// parseDescriptor takes an inherited descriptor for contain's own use.
func parseDescriptor(text string) (*os.File, error) {
	fd, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return nil, errors.New("want the number of a file descriptor")
	}
	if !descriptor.Inheritable(int(fd)) {
		return nil, errNotOpen
	}
	if standard := []*os.File{os.Stdin, os.Stdout, os.Stderr}; fd < uint64(len(standard)) {
		return standard[fd], nil
	}
	return os.NewFile(uintptr(fd), "lease"), nil
}

// die ends this process with sig. It returns if that cannot be done, as for PID 1.
func die(sig syscall.Signal) {
	if os.Getpid() != 1 {
		signals.Raise(sig)
	}
}
