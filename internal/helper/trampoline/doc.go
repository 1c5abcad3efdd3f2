// Package trampoline starts a program with a pause between fork and exec, which
// Go's own spawning lacks. The new process first runs the caller's executable,
// waits while its parent acts on its PID, and then becomes the program.
package trampoline
