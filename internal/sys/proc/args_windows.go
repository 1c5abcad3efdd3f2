package proc

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

func readArgs(pid, _ int) []string {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(pid))
	if err != nil {
		return nil
	}
	defer windows.CloseHandle(process) //nolint:errcheck // it is open
	answer := new(struct {
		line windows.NTUnicodeString
		_    [1 << 15]uint16 // the longest command line
	})
	if windows.NtQueryInformationProcess(process, windows.ProcessCommandLineInformation, unsafe.Pointer(answer), uint32(unsafe.Sizeof(*answer)), nil) != nil {
		return nil
	}
	args, _ := windows.DecomposeCommandLine(answer.line.String()) // nil if it is malformed
	return args
}
