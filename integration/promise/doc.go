// Package promise tests, from outside, that contain keeps its promise where that
// is hardest: on a machine that is busy, short of something or hides processes,
// and when its own processes are stopped or race with each other.
package promise
