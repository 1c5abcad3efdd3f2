// Package subreaper lets a Linux process adopt, list, signal and reap all of
// its descendants, however they detach themselves. It needs no privilege.
//
// [Reap] collects every child of the process, so it takes the status that
// [os/exec.Cmd.Wait] would have returned. Use it only in a process where it is
// the one owner of waiting.
package subreaper
