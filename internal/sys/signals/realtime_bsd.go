//go:build unix && !linux

package signals

import "syscall"

func realTime(string) syscall.Signal { return 0 }

// DropUncatchable has nothing to do here.
func DropUncatchable() {}
