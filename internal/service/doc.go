// Package service is the leader of a workload that has --restart or --watch. It is a host
// in its turn: it runs the command as a workload of its own, and starts that again after
// an exit or a change. It works inside the outer workload's sandbox and limits, and tells
// what it does on the standard error, which is the log.
package service
