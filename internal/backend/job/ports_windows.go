package job

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"golang.org/x/sys/windows"
)

var getExtendedTCPTable = windows.NewLazySystemDLL("iphlpapi.dll").NewProc("GetExtendedTcpTable")

// listeningPorts returns each process's TCP ports, in order, as far as they can be read.
func listeningPorts() map[int][]int {
	ports := map[int][]int{}
	// The layouts of MIB_TCPROW_OWNER_PID and MIB_TCP6ROW_OWNER_PID, which end with the process ID.
	for _, layout := range []struct{ family, size, port int }{{windows.AF_INET, 24, 8}, {windows.AF_INET6, 56, 20}} {
		for row := range slices.Chunk(listeners(layout.family, layout.size), layout.size) {
			pid, port := int(binary.LittleEndian.Uint32(row[layout.size-4:])), int(binary.BigEndian.Uint16(row[layout.port:]))
			if at, known := slices.BinarySearch(ports[pid], port); !known {
				ports[pid] = slices.Insert(ports[pid], at, port)
			}
		}
	}
	return ports
}

// listeners returns the rows of the table of listening sockets, which follow their count.
func listeners(family, rowSize int) []byte {
	const ownerPIDListener = 3 // TCP_TABLE_OWNER_PID_LISTENER
	if getExtendedTCPTable.Find() != nil {
		return nil
	}
	for size := uint32(4096); ; size *= 2 {
		table := make([]byte, size)
		status, _, _ := getExtendedTCPTable.Call(uintptr(unsafe.Pointer(&table[0])), uintptr(unsafe.Pointer(&size)), 0, uintptr(family), ownerPIDListener, 0)
		if status == 0 {
			return table[4:][:int(binary.LittleEndian.Uint32(table))*rowSize]
		} else if status != uintptr(windows.ERROR_INSUFFICIENT_BUFFER) {
			return nil
		}
	}
}
