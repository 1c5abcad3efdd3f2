package windows

import (
	"errors"
	"fmt"
	"math"
	"os"
	"unsafe"

	sys "golang.org/x/sys/windows"
)

// Limits bounds the members of a job together. A zero field is no limit.
type Limits struct {
	// Memory is in bytes of committed memory, whether in RAM or in the page file.
	// An allocation that would pass it fails.
	Memory uint64
	// CPUs is how many processors' worth of time they may use.
	CPUs float64
	// Processes is how many may exist at once. Threads do not count.
	Processes uint32
}

// cpuRate is JOBOBJECT_CPU_RATE_CONTROL_INFORMATION.
type cpuRate struct{ flags, rate uint32 }

const (
	cpuRateHardCap = 0x1 | 0x4 // JOB_OBJECT_CPU_RATE_CONTROL_ENABLE and _HARD_CAP
	wholeMachine   = 10000     // the rate of all processors together
)

// SetLimits sets limits on a job that has none. If the system does not keep them,
// as Wine does not, the error matches [errors.ErrUnsupported].
func (j Job) SetLimits(limits Limits) error {
	if limits == (Limits{}) {
		return nil
	}
	if limits.CPUs < 0 || math.IsNaN(limits.CPUs) {
		return fmt.Errorf("a limit of %v processors has no meaning", limits.CPUs)
	}
	info, err := j.extendedInfo()
	if err != nil {
		return err
	}
	basic := &info.BasicLimitInformation
	if limits.Memory != 0 {
		basic.LimitFlags |= sys.JOB_OBJECT_LIMIT_JOB_MEMORY
		info.JobMemoryLimit = uintptr(min(limits.Memory, uint64(^uintptr(0))))
	}
	if limits.Processes != 0 {
		basic.LimitFlags |= sys.JOB_OBJECT_LIMIT_ACTIVE_PROCESS
		basic.ActiveProcessLimit = limits.Processes
	}
	if err := set(j, sys.JobObjectExtendedLimitInformation, info); err != nil {
		return err
	}
	if limits.CPUs == 0 {
		return nil
	}
	rate := rateOf(limits.CPUs, sys.GetActiveProcessorCount(sys.ALL_PROCESSOR_GROUPS))
	return set(j, sys.JobObjectCpuRateControlInformation, &cpuRate{cpuRateHardCap, rate})
}

// Limits returns the job's own limits, as the system has rounded them.
func (j Job) Limits() (limits Limits, err error) {
	info, err := j.extendedInfo()
	if err != nil {
		return limits, err
	}
	if basic := info.BasicLimitInformation; basic.LimitFlags&sys.JOB_OBJECT_LIMIT_ACTIVE_PROCESS != 0 {
		limits.Processes = basic.ActiveProcessLimit
	}
	if info.BasicLimitInformation.LimitFlags&sys.JOB_OBJECT_LIMIT_JOB_MEMORY != 0 {
		limits.Memory = uint64(info.JobMemoryLimit)
	}
	// A system that cannot control the rate cannot be asked for it either.
	if cpu := (cpuRate{}); query(j, sys.JobObjectCpuRateControlInformation, &cpu, 1) == nil && cpu.flags == cpuRateHardCap {
		limits.CPUs = float64(cpu.rate) / wholeMachine * float64(sys.GetActiveProcessorCount(sys.ALL_PROCESSOR_GROUPS))
	}
	return limits, nil
}

func rateOf(cpus float64, processors uint32) uint32 {
	return uint32(min(max(math.Round(cpus/float64(max(processors, 1))*wholeMachine), 1), wholeMachine))
}

var errNoBooks = fmt.Errorf("this system neither limits nor measures a job: %w", errors.ErrUnsupported)

// extendedInfo knows a system that only pretends by its forgetting what NewJob set.
func (j Job) extendedInfo() (*sys.JOBOBJECT_EXTENDED_LIMIT_INFORMATION, error) {
	info := &sys.JOBOBJECT_EXTENDED_LIMIT_INFORMATION{}
	if err := query(j, sys.JobObjectExtendedLimitInformation, info, 1); err != nil {
		return nil, err
	}
	if info.BasicLimitInformation.LimitFlags&sys.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE == 0 {
		return nil, errNoBooks
	}
	return info, nil
}

// LimitHits counts the requests that a job's limits have refused, and those that
// the limits of a job nested in it have. Windows does not tell them apart.
type LimitHits struct {
	Memory    uint64 // allocations
	Processes uint64 // creations
}

// A LimitWatcher collects a job's [LimitHits]. It is not safe for concurrent use.
type LimitWatcher struct {
	port sys.Handle
	hits LimitHits
}

// WatchLimits begins to count what the limits refuse. A job can have one watcher
// in its life.
func (j Job) WatchLimits() (*LimitWatcher, error) {
	port, err := sys.CreateIoCompletionPort(sys.InvalidHandle, 0, 0, 0)
	if err != nil {
		return nil, os.NewSyscallError("CreateIoCompletionPort", err)
	}
	w := &LimitWatcher{port: port}
	association := struct { // JOBOBJECT_ASSOCIATE_COMPLETION_PORT
		key  uintptr
		port sys.Handle
	}{port: port}
	if err := set(j, sys.JobObjectAssociateCompletionPortInformation, &association); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// Hits returns the totals so far. The system queues a message for each birth
// and death in the job until the next call, and does not promise to lose none.
func (w *LimitWatcher) Hits() LimitHits {
	const activeProcessLimit, jobMemoryLimit = 3, 10 // JOB_OBJECT_MSG_...
	for {
		switch message, ok := w.next(); {
		case !ok:
			return w.hits
		case message == activeProcessLimit:
			w.hits.Processes++
		case message == jobMemoryLimit:
			w.hits.Memory++
		}
	}
}

var getQueuedCompletionStatus = sys.NewLazySystemDLL("kernel32.dll").NewProc("GetQueuedCompletionStatus")

// next avoids the wrapper, which would store a process ID in a pointer.
func (w *LimitWatcher) next() (message uint32, ok bool) {
	var key, pid uintptr
	result, _, _ := getQueuedCompletionStatus.Call(uintptr(w.port),
		uintptr(unsafe.Pointer(&message)), uintptr(unsafe.Pointer(&key)), uintptr(unsafe.Pointer(&pid)), 0)
	return message, result != 0
}

// Close ends the watch.
func (w *LimitWatcher) Close() error {
	return os.NewSyscallError("CloseHandle", sys.CloseHandle(w.port))
}
