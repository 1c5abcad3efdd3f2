// Package contain runs a program and owns everything that it starts.
//
// When [Cmd.Wait] returns, every process of the workload is dead and reaped,
// those that detached themselves included, and what they wrote has been
// delivered. If the calling program dies first, the workload dies too. Where
// the system cannot give all of this, [Cmd.Result] says so.
//
// The package has the constructors, fields and methods of [os/exec], so moving
// to it is a change of import:
//
//	cmd := contain.CommandContext(ctx, "npm", "test")
//	cmd.Timeout = 10 * time.Minute
//	out, err := cmd.CombinedOutput()
//	if errors.Is(err, contain.ErrTimeout) {
//		// npm and everything under it are gone
//	}
//
// # Ending
//
// A workload is its leader, the process that was started, and all that descend
// from it. It ends when the leader exits, a timeout passes, a limit is hit, the
// context is done or [Process.Stop] is called. Whatever is still alive then gets
// [Cmd.StopSignal], has [Cmd.Grace] in which to exit, and is killed.
//
// # The supervisor
//
// Each workload has a supervisor process, which is the calling program's own
// executable, run again and taken over by an init function. The program's main
// function never runs there, but the initialisers of some of its other packages
// may, with an almost empty environment and no standard streams. If that would
// do harm, or if the program is not a Go executable, set [Cmd.Supervisor].
//
// The calling process is otherwise left alone. Unless [Cmd.Wrapper] asks for it,
// the package waits for no child but its own, and handles no signal but the WINCH
// and CONT that it needs to relay a terminal to a [Cmd.PTY] or a [Sandbox].
package contain
