package isolate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/wire"
)

// Pin has the leader executed from the file that the helper inherits as fd, and
// that was opened as program. link is a symbolic link to target, which names fd
// in /proc. Pin returns the path of the same link inside.
func Pin(p *wire.Plan, program string, fd int, link, target string) (path string) {
	p.Program, p.ProgramFD = program, fd
	s := p.Sandbox
	if s == nil {
		return link
	}
	// A root or a /tmp that is the sandbox's own hides link, and has room for another.
	own := slices.IndexFunc(s.Mounts, func(m wire.Mount) bool { return (m.Target == "/" || m.Target == "/tmp") && m.Source != m.Target })
	if own < 0 {
		return link
	}
	path = strings.TrimSuffix(s.Mounts[own].Target, "/") + "/.contain" + link[strings.LastIndexByte(link, '/'):]
	s.Mounts = append(s.Mounts, wire.Mount{Kind: wire.Link, Target: path, Source: target})
	return path
}

// repin swaps the pinned descriptor for one that closes on exec, and that reaches
// the same file through the workload's own mounts. Through the caller's, which
// are not read-only, the workload could change its program's mode.
func repin(o *wire.Plan) error {
	if o.Program == "" {
		return nil
	}
	path := o.Program
	if o.Sandbox != nil && path[0] != '/' {
		path = o.Sandbox.Dir + "/" + path
	}
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("finding the verified program again: %w", err)
	}
	defer unix.Close(fd)
	var verified, found unix.Stat_t
	if err := errors.Join(unix.Fstat(o.ProgramFD, &verified), unix.Fstat(fd, &found)); err != nil {
		return err
	}
	if verified.Dev != found.Dev || verified.Ino != found.Ino {
		return errors.New("the program was replaced after it was verified")
	}
	return unix.Dup3(fd, o.ProgramFD, unix.O_CLOEXEC)
}
