// Package guard makes a sandbox's protection last. A mount protects only a file that
// exists, and the kernel drops it when a process outside replaces that file.
//
// The guard is a companion, outside the sandbox. It learns of changes from inotify, and also
// looks before and after each command of a job, and at the end. It has the sandbox's init mount
// what is missing, and sets aside what was written at a name that tools outside obey.
//
// The kernel does not tell an ordinary user who wrote a file. A change counts as made
// outside only if no process of the sandbox has run since the guard last looked.
package guard
