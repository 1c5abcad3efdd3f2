package reserve

import (
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// startThreads has n goroutines need a thread at once: the caller, and the rest by waiting
// in the kernel. runtime.LockOSThread would start one more, which runs no goroutine.
func startThreads(n int) {
	const wait, wake = 128, 129 // FUTEX_WAIT_PRIVATE and FUTEX_WAKE_PRIVATE
	var open atomic.Uint32
	var taken, freed sync.WaitGroup
	taken.Add(n - 1)
	for range n - 1 {
		freed.Go(func() {
			taken.Done()
			for open.Load() == 0 {
				_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&open)), wait, 0, 0, 0, 0)
			}
		})
	}
	taken.Wait()
	open.Store(1)
	// No thread is idle yet, so a call that the runtime knew of could take a new one.
	_, _, _ = unix.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&open)), wake, uintptr(n), 0, 0, 0)
	freed.Wait()
}

// lockOnce has the runtime start the thread of its own that the first lock takes, however many are idle.
func lockOnce() {
	runtime.LockOSThread()
	runtime.UnlockOSThread() //nolint:staticcheck // nothing is to happen in between
}
