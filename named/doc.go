// Package named finds and controls the calling user's named workloads, whichever
// process started them. It is what "contain ps", "stop", "logs" and the rest do.
//
// A workload is named by Cmd.Name in package contain, and outlives its starter
// with Cmd.Detach. No daemon is involved: each workload's supervisor answers for
// it, through a private state directory. That is $CONTAIN_STATE_DIR, or else
// $XDG_STATE_HOME/contain or ~/.local/state/contain.
//
// What a system or a back end cannot do fails with an error that matches
// [errors.ErrUnsupported].
package named
