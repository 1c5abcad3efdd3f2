// Package windows holds a tree of processes in a Windows Job Object.
//
// A [Job] is made empty. [Job.Start] creates a process inside it, so that there is
// no moment at which the process runs, or even exists, outside. Whatever that
// process starts is a member too, and may not break away. When the last handle
// to the job is closed, as it is when its holder dies, the system kills them all.
//
// Work that a member asks of a service, such as WMI or the Task Scheduler, is not
// in the job. The package needs Windows 10 or Server 2016, and is empty elsewhere.
package windows
