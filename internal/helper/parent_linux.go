package helper

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/wire"
)

// A Parent is a [Child]'s own end of its connection.
type Parent struct {
	*wire.Conn[wire.Reply, wire.Order]
}

// Obey makes a role's main function for [Enter]. The parent is told of its error.
func Obey(main func(*Parent) error) func() error {
	return func() error {
		conn, err := wire.Inherit[wire.Reply, wire.Order](false)
		if err != nil {
			return err
		}
		if err := main(&Parent{conn}); err != nil {
			_ = conn.Send(wire.Reply{Failed: wire.Fail(wire.Supervising, err)}) // it may be the parent that failed
			unix.Exit(125)                                                      // silently: the streams may be the program's by now
		}
		return nil
	}
}

// Order reads the order, and puts its streams in place as descriptors 0 to 2.
func (p *Parent) Order() (*wire.Order, error) {
	order, err := p.Receive()
	if err != nil {
		return nil, err
	}
	for stream, file := range order.Streams {
		if file == nil {
			unix.CloseOnExec(stream)
			continue
		}
		if err := descriptor.Control(file, func(fd int) error { return unix.Dup3(fd, stream, 0) }); err != nil {
			return nil, os.NewSyscallError("dup3", err)
		}
		file.Close()
	}
	return &order, nil
}

// Become replaces the helper with the program. It returns only on failure.
func (p *Parent) Become(order *wire.Order) error {
	if order.Setsid {
		if _, err := unix.Setsid(); err != nil {
			return os.NewSyscallError("setsid", err)
		}
	}
	if order.Setctty {
		if err := unix.IoctlSetInt(order.Ctty, unix.TIOCSCTTY, 0); err != nil {
			return os.NewSyscallError("ioctl(TIOCSCTTY)", err)
		}
	}
	if err := p.Send(wire.Reply{Executing: true}); err != nil {
		return err
	}
	return wire.Fail(wire.Executing, syscall.Exec(order.Path, order.Argv, order.Env))
}
