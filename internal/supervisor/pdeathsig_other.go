//go:build !linux && !freebsd

package supervisor

import "syscall"

func parentDeathSignal(*syscall.SysProcAttr) syscall.Signal { return 0 }
