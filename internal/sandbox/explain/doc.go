// Package explain is the companion that says what a sandbox refuses. It sees the
// workload's calls that name a path or an address, works out from the sandbox's
// layout which of them will fail, and lets every one go on. The kernel alone decides.
package explain
