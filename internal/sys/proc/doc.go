// Package proc is what Linux, macOS and FreeBSD have in common about
// processes: the thin layer beneath the pgroup back end. Each system supplies
//
//	List, Find          the process table
//	ID's methods        Signal, Wait, Environ and Usage
//	SignalGroup         killpg(2)
//	Peek                the state of a child, which is not reaped
//
// Where a process has gone, errors match [os.ErrProcessDone].
package proc
