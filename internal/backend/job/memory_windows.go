package job

import (
	"unsafe"

	sys "golang.org/x/sys/windows"
)

// workingSet returns the resident bytes of a process, or nil if it cannot be asked.
func workingSet(pid int) *uint64 {
	process, err := sys.OpenProcess(sys.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(pid))
	if err != nil {
		return nil
	}
	defer sys.CloseHandle(process) //nolint:errcheck // it is open
	// VM_COUNTERS
	var counters struct {
		_          [2]uintptr
		_          uint32
		_, current uintptr
		_          [6]uintptr
	}
	if sys.NtQueryInformationProcess(process, sys.ProcessVmCounters, unsafe.Pointer(&counters), uint32(unsafe.Sizeof(counters)), nil) != nil {
		return nil
	}
	return new(uint64(counters.current))
}
