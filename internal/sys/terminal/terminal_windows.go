// Package terminal looks after the host's console.
package terminal

import "golang.org/x/sys/windows"

// Controlling is the console of this process.
type Controlling struct{ sides []side }

// A side is a console's input or its screen, and the mode in which it was found.
type side struct {
	handle windows.Handle
	mode   uint32
}

// OpenControlling returns nil if this process has no console.
func OpenControlling() *Controlling {
	c := &Controlling{}
	for _, name := range []string{"CONIN$", "CONOUT$"} {
		handle, err := windows.CreateFile(windows.StringToUTF16Ptr(name), windows.GENERIC_READ|windows.GENERIC_WRITE,
			windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE, nil, windows.OPEN_EXISTING, 0, 0)
		if err == nil {
			c.sides = append(c.sides, side{handle: handle})
			err = windows.GetConsoleMode(handle, &c.sides[len(c.sides)-1].mode)
		}
		if err != nil {
			c.Close()
			return nil
		}
	}
	return c
}

// Repair undoes what a program that was killed in raw mode has left behind.
func (c *Controlling) Repair(shared func() bool) {
	if c == nil || shared() {
		return
	}
	for _, s := range c.sides {
		_ = windows.SetConsoleMode(s.handle, s.mode) // a console that refuses is beyond repair
	}
}

// Close lets go of the console.
func (c *Controlling) Close() {
	if c == nil {
		return
	}
	for _, s := range c.sides {
		_ = windows.CloseHandle(s.handle)
	}
}

// A PTY is never made on Windows. The type lets portable code hold a nil one.
type PTY struct{}

// Raw reports whether the host's terminal was put into raw mode.
func (*PTY) Raw() bool { return false }

// Repair has nothing to undo.
func (*PTY) Repair() {}

// Close has nothing to release.
func (*PTY) Close() {}
