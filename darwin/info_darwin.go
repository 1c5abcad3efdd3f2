package darwin

import (
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// What follows comes from proc_info(2), which x/sys does not wrap.
const sysProcInfo = 336

// uniqueIDs returns zeros on failure: the flavour is private, and may be withdrawn.
func uniqueIDs(pid int) (own, parent uint64) {
	const call, flavour, zombiesToo = 2, 17, 1 // PROC_INFO_CALL_PIDINFO, PROC_PIDUNIQIDENTIFIERINFO
	// struct proc_uniqidentifierinfo
	var info struct {
		_           [16]byte
		own, parent uint64
		_           [3]uint64
	}
	_, _, errno := unix.Syscall6(sysProcInfo, call, uintptr(pid), flavour, zombiesToo, uintptr(unsafe.Pointer(&info)), unsafe.Sizeof(info))
	if errno != 0 {
		return 0, 0
	}
	return info.own, info.parent
}

// Usage is what a process has consumed.
type Usage struct {
	User, System  time.Duration // with that of the children it has waited for
	Read, Written uint64        // its own, in bytes of storage

	OwnCPU    time.Duration // its own part of User and System
	Footprint uint64        // the bytes of memory that are charged to it now
}

// timebase is the number of Mach time units in a second.
var timebase = sync.OnceValues(func() (uint64, error) { return unix.SysctlUint64("hw.tbfrequency") })

// Usage measures the process, which may be a zombie. That needs the same user, or root.
func (p Process) Usage() (Usage, error) {
	const call, flavour = 9, 2 // PROC_INFO_CALL_PIDRUSAGE, RUSAGE_INFO_V2
	// struct rusage_info_v2
	var info struct {
		_                      [16]byte
		user, system           uint64
		_                      [5]uint64
		footprint              uint64
		_                      [2]uint64
		childUser, childSystem uint64
		_                      [4]uint64
		read, written          uint64
	}
	_, _, errno := unix.Syscall6(sysProcInfo, call, uintptr(p.PID), flavour, 0, uintptr(unsafe.Pointer(&info)), 0)
	if errno != 0 {
		return Usage{}, fail("measure", p.PID, errno)
	}
	if err := p.check(); err != nil {
		return Usage{}, err
	}
	rate, err := timebase()
	if err != nil {
		return Usage{}, fail("measure", p.PID, err)
	}
	duration := func(units uint64) time.Duration {
		return time.Duration(float64(units) / float64(rate) * float64(time.Second))
	}
	return Usage{
		User: duration(info.user + info.childUser), System: duration(info.system + info.childSystem),
		Read: info.read, Written: info.written, OwnCPU: duration(info.user + info.system), Footprint: info.footprint,
	}, nil
}
