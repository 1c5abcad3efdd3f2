package windows

import (
	"time"

	sys "golang.org/x/sys/windows"
)

// Usage is what all that have ever been members of a job have consumed.
type Usage struct {
	User, System  time.Duration
	MemoryPeak    uint64 // bytes committed at one time
	ProcessPeak   uint64 // bytes committed by the largest single process
	Read, Written uint64 // bytes, through any file, pipe or device
}

// accounting is JOBOBJECT_BASIC_AND_IO_ACCOUNTING_INFORMATION.
type accounting struct {
	user, kernel int64 // in units of 100 ns
	_            [2]int64
	_            [4]uint32
	io           sys.IO_COUNTERS
}

// Usage measures the job. If the system keeps no accounts, as Wine does not,
// the error matches [errors.ErrUnsupported].
func (j Job) Usage() (Usage, error) {
	info, err := j.extendedInfo()
	if err != nil {
		return Usage{}, err
	}
	var a accounting
	err = query(j, sys.JobObjectBasicAndIoAccountingInformation, &a, 1)
	return Usage{
		User: time.Duration(a.user * 100), System: time.Duration(a.kernel * 100),
		MemoryPeak: uint64(info.PeakJobMemoryUsed), ProcessPeak: uint64(info.PeakProcessMemoryUsed),
		Read: a.io.ReadTransferCount, Written: a.io.WriteTransferCount,
	}, err
}
