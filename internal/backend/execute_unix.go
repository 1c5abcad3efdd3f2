//go:build unix

package backend

import (
	"bytes"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/contain/contain/internal/wire"
)

// busyPatience is about how long a program may stay open for writing. One that the
// host has just written is open in any child that it has forked, until that executes.
const busyPatience = time.Second

// Execute starts the program through spawn, which has the meaning of
// [syscall.ForkExec]. A bare errno from that is blamed on the program.
func Execute(start *wire.Start, attr *syscall.ProcAttr, spawn func(string, []string, *syscall.ProcAttr) (int, error)) (int, error) {
	path, pinned := start.Path, start.Program.File != nil
	if pinned {
		defer start.Program.File.Close()
		var err error
		if path, attr, err = pin(start, attr); err != nil {
			return 0, err
		}
	}
	pid, err := spawn(path, start.Args, attr)
	for pause := time.Millisecond; errors.Is(err, syscall.ETXTBSY) && pause < busyPatience; pause *= 2 {
		time.Sleep(pause)
		pid, err = spawn(path, start.Args, attr)
	}
	if start.Inheritance.ShellFallback && !pinned && errors.Is(err, syscall.ENOEXEC) && isText(start.Path) {
		pid, err = spawn("/bin/sh", append([]string{"sh", "--", start.Path}, start.Args[1:]...), attr)
	}
	if errno, ok := err.(syscall.Errno); ok { //nolint:errorlint // a wrapped one has another cause
		return 0, wire.Fail(wire.Executing, errno)
	}
	return pid, err
}

// isText tells a script with no #! line from a binary for another machine, as shells do.
func isText(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 128)
	n, _ := file.Read(head)
	line, _, _ := bytes.Cut(head[:n], []byte("\n"))
	return !bytes.ContainsRune(line, 0)
}
