//go:build !linux

package journal

import "os"

func takesUnnamedFile(*os.Root) bool { return false }

func memoryFile() (*os.File, bool) { return nil, false }
