package job

import (
	"cmp"
	"errors"
	"math"
	"os"
	"slices"
	"time"
	"unsafe"

	sys "golang.org/x/sys/windows"

	"github.com/contain/contain/report"
	"github.com/contain/contain/windows"
)

// describe lists at most limit living members, the oldest and so the parents
// first, and counts them all.
func describe(job windows.Job, leader, limit int) (listed []report.Process, count int) {
	pids, _ := job.PIDs() // cannot fail on an open job
	births := map[int]uint64{}
	for _, pid := range pids {
		member, birth := report.Process{PID: pid}, uint64(math.MaxUint64)
		if p, err := job.Open(pid); err == nil {
			times, _ := p.Times()
			exited := p.Exited()
			p.Close()
			if exited {
				continue
			}
			birth = ticks(times.CreationTime)
			member.CPU = &report.Duration{Duration: time.Duration(ticks(times.UserTime)+ticks(times.KernelTime)) * 100}
		} else if errors.Is(err, os.ErrProcessDone) {
			continue
		}
		listed, births[pid] = append(listed, member), birth
	}
	slices.SortStableFunc(listed, func(a, b report.Process) int { return cmp.Compare(births[a.PID], births[b.PID]) })
	listed, count = listed[:min(len(listed), limit)], len(listed)
	if len(listed) == 0 {
		return nil, count
	}

	table, ports := processTable(), listeningPorts()
	for i := range listed {
		member := &listed[i]
		member.Name, member.Parent, member.Ports = table[member.PID].Name, table[member.PID].Parent, ports[member.PID]
		member.Memory = workingSet(member.PID)
		// Windows keeps a dead parent's ID, which may since have gone to a younger process.
		birth, ofMember := births[member.Parent]
		if member.PID != leader && (!ofMember || birth > births[member.PID]) {
			member.Parent, member.Escaped = 0, true
		}
	}
	return listed, count
}

// processTable has the name and parent of every process, or as many as could be read.
func processTable() map[int]report.Process {
	snapshot, err := sys.CreateToolhelp32Snapshot(sys.TH32CS_SNAPPROCESS, 0)
	if err != nil {
		return nil
	}
	defer sys.CloseHandle(snapshot) //nolint:errcheck // it is open
	table := map[int]report.Process{}
	entry := sys.ProcessEntry32{Size: uint32(unsafe.Sizeof(sys.ProcessEntry32{}))}
	for err := sys.Process32First(snapshot, &entry); err == nil; err = sys.Process32Next(snapshot, &entry) {
		table[int(entry.ProcessID)] = report.Process{Name: sys.UTF16ToString(entry.ExeFile[:]), Parent: int(entry.ParentProcessID)}
	}
	return table
}
