package descriptor

// ForHelper returns the Files of a helper that goes on to run a program with files.
//
// The host's package initialisers may run in a helper, so its standard streams
// are null. The program's other descriptors keep their numbers, as do any that
// would reach it unasked. The helper's own follow in a row, from the number at.
func ForHelper(null uintptr, files []uintptr, own ...uintptr) (table []uintptr, at int) {
	table = append([]uintptr{null, null, null}, files[min(3, len(files)):]...)
	for fd := len(table); fd < len(table)+len(own); fd++ {
		if Inheritable(fd) {
			for len(table) < fd {
				table = append(table, Closed)
			}
			table = append(table, uintptr(fd))
		}
	}
	return append(table, own...), len(table)
}
