package explain

import "golang.org/x/sys/unix"

func architectureCalls() []call {
	return []call{
		on(unix.SYS_NEWFSTATAT, operand{look, 0, 1}).unlessEmpty(3),
		on(unix.SYS_RENAMEAT, operand{remove, 0, 1}, operand{replace, 2, 3}),
	}
}
