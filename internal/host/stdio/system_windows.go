package stdio

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/windows"
)

var compareObjectHandles = windows.NewLazySystemDLL("kernelbase.dll").NewProc("CompareObjectHandles")

// sameFile trusts [os.SameFile] only on a disk. To that, any two pipes or devices are the same.
func sameFile(a, b *os.File) (same bool) {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	rawA, closedA := a.SyscallConn()
	rawB, closedB := b.SyscallConn()
	if errA != nil || errB != nil || closedA != nil || closedB != nil {
		return false
	}
	if infoA.Mode().IsRegular() && infoB.Mode().IsRegular() {
		return os.SameFile(infoA, infoB)
	}
	_ = rawA.Control(func(a uintptr) {
		_ = rawB.Control(func(b uintptr) { same = sameObject(a, b) || (isConsole(a) && isConsole(b)) })
	})
	return same
}

func sameObject(a, b uintptr) bool {
	if compareObjectHandles.Find() != nil {
		return a == b
	}
	same, _, _ := compareObjectHandles.Call(a, b)
	return uint32(same) != 0
}

func isConsole(handle uintptr) bool {
	var mode uint32
	return windows.GetConsoleMode(windows.Handle(handle), &mode) == nil
}

func (s *Streams) openTerminal() error {
	if s.config.PTY {
		return fmt.Errorf("a terminal of its own is not available on Windows: %w", errors.ErrUnsupported)
	}
	return nil
}
