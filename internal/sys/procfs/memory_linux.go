package procfs

import (
	"bytes"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A Footprint is the memory of a process in bytes, whoever else has it too.
type Footprint struct{ Anonymous, Shared, Swapped, Files uint64 }

// Total leaves out the pages of files, which the kernel drops when memory is short.
func (f Footprint) Total() uint64 { return f.Anonymous + f.Shared + f.Swapped }

// ReadFootprint is zero for a process that has gone.
func ReadFootprint(pid int) Footprint {
	data := readOfLiveThread(pid, "status", "\nRssAnon:")
	return Footprint{kilobytes(data, "\nRssAnon:"), kilobytes(data, "\nRssShmem:"), kilobytes(data, "\nVmSwap:"), kilobytes(data, "\nRssFile:")}
}

// ProportionalMemory is f's Total, with each page divided among those who have it.
func ProportionalMemory(pid int, f Footprint) (size uint64, ok bool) {
	data := readOfLiveThread(pid, "smaps_rollup", "\nPss:")
	if !bytes.Contains(data, []byte("\nPss_Anon:")) { // before Linux 5.3
		return min(kilobytes(data, "\nPss:")+kilobytes(data, "\nSwapPss:"), f.Total()), len(data) > 0
	}
	return kilobytes(data, "\nPss_Anon:") + kilobytes(data, "\nPss_Shmem:") + kilobytes(data, "\nSwapPss:"), true
}

// readOfLiveThread reads a file about memory, which has the key only in a thread
// that has not exited. The main one may have.
func readOfLiveThread(pid int, file, key string) []byte {
	if data, _ := ReadFile(path(pid, file)); bytes.Contains(data, []byte(key)) {
		return data
	}
	threads := Names(path(pid, "task"))
	if len(threads) < 2 {
		return nil
	}
	data, _ := ReadFile(path(pid, "task/"+threads[1]+"/"+file))
	return data
}

// SameMemory reports whether two processes have one address space. It returns
// guess where the kernel does not say, as in a stock container.
func SameMemory(a, b int, guess bool) bool {
	const compareVM = 1 // KCMP_VM
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(a), uintptr(b), compareVM, 0, 0, 0)
	if errno != 0 {
		return guess
	}
	return order == 0
}

// ReadAndWritten is [Transferred] in its two parts.
func ReadAndWritten(pid int) (read, written uint64) {
	data, _ := ReadFile(path(pid, "io"))
	return number(data, "rchar:"), number(data, "wchar:")
}

// After returns how much later s started than a process with that Start.
func (s Stat) After(start uint64) time.Duration {
	return time.Duration(max(s.Start, start)-start) * tick
}

func kilobytes(data []byte, key string) uint64 { return number(data, key) << 10 }

// number returns the one that follows key, or 0.
func number(data []byte, key string) uint64 {
	_, rest, _ := bytes.Cut(data, []byte(key))
	for word := range bytes.FieldsSeq(rest) {
		n, _ := strconv.ParseUint(string(word), 10, 64)
		return n
	}
	return 0
}
