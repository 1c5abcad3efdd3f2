package helper

import (
	"os"
	"strings"
)

// Executable returns a path to the running program.
func Executable() (string, error) { return os.Executable() }

// privileged is false because no file confers rights: elevation needs consent.
func privileged() bool { return false }

// neededToLoad includes PATH, along which Windows looks for libraries.
func neededToLoad(name string) bool {
	return strings.EqualFold(name, "PATH") || strings.EqualFold(name, "SystemRoot")
}
