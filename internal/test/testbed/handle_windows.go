package testbed

import "golang.org/x/sys/windows"

// A handle owes nothing to the code under test.
type handle struct{ process windows.Handle }

func openHandle(pid int) (handle, error) {
	process, err := windows.OpenProcess(windows.SYNCHRONIZE|windows.PROCESS_TERMINATE, false, uint32(pid))
	return handle{process}, err
}

// Exited reports whether the process is dead.
func (h handle) Exited() bool {
	event, _ := windows.WaitForSingleObject(h.process, 0)
	return event == windows.WAIT_OBJECT_0
}

// Gone is Exited: Windows has no zombies to reap.
func (h handle) Gone() bool { return h.Exited() }

// Kill kills the process, unless it has gone.
func (h handle) Kill() { _ = windows.TerminateProcess(h.process, 1) }

func (h handle) close() { _ = windows.CloseHandle(h.process) }
