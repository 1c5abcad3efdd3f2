package lease

import "os"

// Program pins the file that is executed. It is zero if the path is to be trusted.
type Program struct {
	// File is the program, which the host has read and found good.
	File *os.File
	// Link is a path, in a directory that only the host's user can change, for a
	// symbolic link to File. The kernel names a process after its last element.
	Link string
}
