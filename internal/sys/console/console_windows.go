package console

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Private is the creation flags that keep a process off its parent's console.
const Private = windows.CREATE_NEW_CONSOLE | windows.CREATE_NO_WINDOW | windows.DETACHED_PROCESS

var (
	kernel32              = windows.NewLazySystemDLL("kernel32.dll")
	attachConsole         = kernel32.NewProc("AttachConsole")
	freeConsole           = kernel32.NewProc("FreeConsole")
	getConsoleProcessList = kernel32.NewProc("GetConsoleProcessList")
	setConsoleCtrlHandler = kernel32.NewProc("SetConsoleCtrlHandler")
)

// Attached reports whether this process has a console.
func Attached() bool {
	_, err := windows.GetConsoleCP()
	return err == nil
}

// Processes lists those on this process's console.
func Processes() []int {
	for list := make([]uint32, 16); ; {
		n, _, _ := getConsoleProcessList.Call(uintptr(unsafe.Pointer(&list[0])), uintptr(len(list)))
		if int(n) > len(list) {
			list = make([]uint32, 2*n)
			continue
		}
		pids := make([]int, n)
		for i := range pids {
			pids[i] = int(list[i])
		}
		return pids
	}
}

// Leave takes this process off its console, so that closing that does not end it.
func Leave() { _, _, _ = freeConsole.Call() } // it fails if there is none

// Join puts a process that has no console on that of pid. That undoes
// [Handle] and [Shield].
func Join(pid int) error {
	if ok, _, err := attachConsole.Call(uintptr(pid)); ok == 0 {
		return os.NewSyscallError("AttachConsole", err)
	}
	return nil
}

// Break sends CTRL_BREAK to a process group on this console, or with 0 to all
// that are on it. Given a process that leads no group, Windows may do the latter.
func Break(group int) error {
	return os.NewSyscallError("GenerateConsoleCtrlEvent", windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(group)))
}

// IgnoresCtrlC reports whether this process is deaf to Ctrl-C, as one started in
// the background is. Its children inherit that.
func IgnoresCtrlC() bool { return windows.RtlGetCurrentPeb().ProcessParameters.ConsoleFlags&1 != 0 }

// IgnoreCtrlC sets what [IgnoresCtrlC] reports.
func IgnoreCtrlC(ignore bool) {
	var add uintptr
	if ignore {
		add = 1
	}
	_, _, _ = setConsoleCtrlHandler.Call(0, add) // with no console there is nothing to ignore
}

// Handle has control events call f, in place of ending the process or reaching
// os/signal, which cannot tell Ctrl-C from CTRL_BREAK. After any other event,
// Windows ends the process when f returns. Until then, other events and some
// console calls wait.
func Handle(f func(event uint32)) error {
	return install(syscall.NewCallback(func(event uint32) (handled uintptr) {
		f(event)
		return 1
	}))
}

// Shield keeps this process alive through Ctrl-C and CTRL_BREAK, even while an
// init function is running, when the runtime would hold a call into Go back.
func Shield() error { return install(alwaysHandled.Addr()) }

// alwaysHandled serves as a handler outside Go. It takes one number and, since no
// event's names a standard handle, returns INVALID_HANDLE_VALUE, which is true.
var alwaysHandled = kernel32.NewProc("GetStdHandle")

func install(handler uintptr) error {
	if ok, _, err := setConsoleCtrlHandler.Call(handler, 1); ok == 0 {
		return os.NewSyscallError("SetConsoleCtrlHandler", err)
	}
	return nil
}
