package console

import (
	"os"
	"sync"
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

// Join puts a process that has no console on that of pid. It forgets any [Handle].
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

// Handle has control events call f, on a thread of their own, in place of
// ending the process or reaching os/signal, which cannot tell Ctrl-C from
// CTRL_BREAK. After any other event, Windows ends the process when f returns.
//
// The runtime holds such a call back until every init function has returned.
func Handle(f func(event uint32)) error { return install(newHandler(f)) }

// Shield keeps this process alive through Ctrl-C and CTRL_BREAK.
func Shield() error { return install(shield()) }

var shield = sync.OnceValue(func() uintptr { return newHandler(func(uint32) {}) })

func newHandler(f func(uint32)) uintptr {
	return syscall.NewCallback(func(event uint32) (handled uintptr) {
		f(event)
		return 1
	})
}

func install(handler uintptr) error {
	if ok, _, err := setConsoleCtrlHandler.Call(handler, 1); ok == 0 {
		return os.NewSyscallError("SetConsoleCtrlHandler", err)
	}
	return nil
}
