//go:build linux || freebsd

package supervisor

import "syscall"

func parentDeathSignal(sys *syscall.SysProcAttr) syscall.Signal {
	if sys == nil {
		return 0
	}
	return sys.Pdeathsig
}
