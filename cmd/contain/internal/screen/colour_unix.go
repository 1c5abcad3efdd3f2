//go:build !windows

package screen

import "os"

func interpretsColour(*os.File) bool { return true }
