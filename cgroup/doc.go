// Package cgroup finds, creates, enters, reads, kills and removes Linux cgroups
// of version 2, on unified and hybrid machines and inside cgroup namespaces.
// None of that needs a controller. [OfV1] finds those of version 1.
//
// Importing the package adds an init function, which acts only when
// [Group.StartProcess] has run the program again as its helper.
package cgroup
