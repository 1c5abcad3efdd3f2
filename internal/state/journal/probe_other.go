//go:build !linux

package journal

import "os"

func takesUnnamedFile(*os.Root) bool { return false }
