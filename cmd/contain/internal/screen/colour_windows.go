package screen

import (
	"os"

	"golang.org/x/sys/windows"
)

func interpretsColour(console *os.File) bool {
	var mode uint32
	err := windows.GetConsoleMode(windows.Handle(console.Fd()), &mode)
	return err == nil && mode&windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING != 0
}
