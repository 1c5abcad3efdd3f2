package steps

import "syscall"

// inheritUser has nothing to do on a system whose workloads cannot be entered.
func inheritUser(_, _ *syscall.SysProcAttr) {}
