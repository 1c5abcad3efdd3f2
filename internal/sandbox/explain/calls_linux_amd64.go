package explain

import "golang.org/x/sys/unix"

func architectureCalls() []call {
	return []call{
		on(unix.SYS_NEWFSTATAT, operand{look, 0, 1}).unlessEmpty(3),
		on(unix.SYS_RENAMEAT, operand{remove, 0, 1}, operand{replace, 2, 3}),
		on(unix.SYS_OPEN, operand{open, cwd, 0}),
		on(unix.SYS_CREAT, operand{create, cwd, 0}),
		on(unix.SYS_STAT, operand{look, cwd, 0}),
		on(unix.SYS_LSTAT, operand{look, cwd, 0}),
		on(unix.SYS_ACCESS, operand{look, cwd, 0}),
		on(unix.SYS_MKDIR, operand{makeNew, cwd, 0}),
		on(unix.SYS_SYMLINK, operand{makeNew, cwd, 1}),
		on(unix.SYS_LINK, operand{makeNew, cwd, 1}),
		on(unix.SYS_UNLINK, operand{remove, cwd, 0}),
		on(unix.SYS_RMDIR, operand{remove, cwd, 0}),
		on(unix.SYS_RENAME, operand{remove, cwd, 0}, operand{replace, cwd, 1}),
		on(unix.SYS_CHMOD, operand{write, cwd, 0}),
		on(unix.SYS_CHOWN, operand{write, cwd, 0}),
	}
}
